// Package unittest is a small piece of application code, with a test that shows how to
// test it. The test uses the memory driver under testing/synctest, where an hour
// passes instantly. The memory driver has no SQL transactions, so test code that calls
// Queue.With on a SQLite file in t.TempDir, set up as in examples/outbox.
//
//	go test -v ./examples/unittest
package unittest

import (
	"context"
	"time"

	"github.com/oneq-go/queue"
)

// Reminder asks a user to finish signing up.
type Reminder struct {
	User string `json:"user"`
}

// Schedule arranges for the user to be reminded in an hour.
func Schedule(ctx context.Context, q queue.Interface, user string) error {
	_, err := queue.SendJSON(ctx, q, Reminder{User: user}, queue.Outgoing{Delay: time.Hour})
	return err
}

// Serve calls notify for each reminder when it is due, until ctx ends. A failed
// reminder is retried after ten minutes, for at most three attempts.
func Serve(ctx context.Context, q *queue.Queue, notify func(Reminder) error) error {
	return q.Consume(ctx, queue.HandleJSON(func(_ context.Context, r Reminder, _ queue.Message) error {
		if err := notify(r); err != nil {
			return queue.RetryAfter(10*time.Minute, err)
		}
		return nil
	}), queue.ConsumeOptions{MaxAttempts: 3})
}
