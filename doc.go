// Package queue is one queue API over interchangeable stores: PostgreSQL,
// MySQL, MongoDB, SQLite, Badger and memory. Import a driver, open its URL, and the
// program behaves the same on each.
//
//	import _ "github.com/oneq-go/queue/drivers/all" // or only the one you use
//
//	c, err := queue.Open(ctx, "sqlite:jobs.db")
//	defer c.Close()
//	q, err := c.Create(ctx, "emails")
//	id, err := q.Send(ctx, queue.Outgoing{Body: []byte("hello")})
//	msgs, err := q.Read(ctx, queue.ReadOptions{Wait: 20 * time.Second})
//	for _, m := range msgs {
//		err = q.Delete(ctx, m.Receipt)
//	}
//
// Delivery is at least once. [Queue.Read] hides a message for a visibility
// time, and the message comes back unless [Queue.Delete] or [Queue.Archive]
// settles it. [Queue.Consume] is that loop written for you, with lease renewal,
// retries and dead letters.
//
// [Outgoing] has fields for expiry, deduplication and ordered groups. [Queue.Schedule] sends
// by cron. [Queue.Configure] pauses a queue or limits its rate in every process, and
// [Queue.Get], [Queue.Cancel] and [Queue.Reschedule] act on one message.
//
// [Client.Publish] fans messages out to subscribed queues, [Queue.With] works
// inside your own transaction, and [Client.Move] takes a backlog to another
// store.
//
// # Limits
//
// They are the same on every store: a body of 8 MiB, headers of 64 KiB, 10,000
// messages and 64 MiB in one call, and ten years of delay or visibility. A name
// is 1 to 47 of a-z, 0-9 and _.
package queue
