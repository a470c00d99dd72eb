package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue"
)

// fixture is a queue whose lower-case methods fail the rule on any error.
type fixture struct {
	*queue.Queue
	t *ruleRun
}

// queue creates an empty queue.
func (t *ruleRun) queue() *fixture { return t.create(t.name()) }

func (t *ruleRun) create(name string, opts ...queue.CreateOption) *fixture {
	q, err := t.c.Create(t.ctx, name, opts...)
	t.ok(err, "Create")
	return &fixture{q, t}
}

// named returns a fixture for an existing queue, without calling Create.
func (t *ruleRun) named(name string) *fixture { return &fixture{t.c.Queue(name), t} }

// via returns the same queue as another client sees it.
func (q *fixture) via(c *queue.Client) *fixture { return &fixture{c.Queue(q.Name()), q.t} }

func (q *fixture) drop() { q.t.ok(q.t.c.Drop(q.t.ctx, q.Name()), "Drop") }

func (q *fixture) send(bodies ...string) []int64 { return q.put(plain(bodies...)...) }

func (q *fixture) put(out ...queue.Outgoing) []int64 {
	sent, err := q.SendBatch(q.t.ctx, out)
	q.t.ok(err, "Send")
	return sent
}

// read makes one Read, which does not wait.
func (q *fixture) read(limit int, visibility time.Duration) []queue.Message {
	msgs, err := q.Read(q.t.ctx, queue.ReadOptions{Max: limit, Visibility: visibility})
	q.t.ok(err, "Read")
	return msgs
}

// lease reads n messages that must be visible already.
func (q *fixture) lease(n int, visibility time.Duration) []queue.Message {
	var msgs []queue.Message
	for len(msgs) < n {
		more := q.read(n-len(msgs), visibility)
		q.t.check(len(more) > 0, "Read was empty after %d messages, though %d were visible", len(msgs), n)
		msgs = append(msgs, more...)
	}
	return msgs
}

func (q *fixture) take(n int) []queue.Message { return q.lease(n, forever) }

func (q *fixture) takeOne() queue.Message { return q.take(1)[0] }

// sendAndRead sends a message to a queue with none visible, and reads it.
func (q *fixture) sendAndRead(body string) queue.Message {
	q.send(body)
	return q.takeOne()
}

// awaitMessage polls until a message becomes visible, and reads it.
func (q *fixture) awaitMessage() queue.Message {
	var msgs []queue.Message
	q.t.eventually("a hidden message to become visible", func() bool {
		msgs = q.read(1, forever)
		return len(msgs) > 0
	})
	return msgs[0]
}

// expectReads reads until no message is visible, and checks the bodies and their order.
func (q *fixture) expectReads(want ...string) []queue.Message {
	msgs := q.take(len(want))
	msgs = append(msgs, q.read(10, forever)...)
	q.t.sameBodies("Read", msgs, want)
	return msgs
}

// expectNoneVisible checks that no message is visible.
func (q *fixture) expectNoneVisible() { q.expectReads() }

func (q *fixture) remove(msgs ...queue.Message) {
	q.t.ok(q.Delete(q.t.ctx, receipts(msgs)...), "Delete")
}

func (q *fixture) archive(msgs ...queue.Message) {
	q.t.ok(q.Archive(q.t.ctx, receipts(msgs)...), "Archive")
}

func (q *fixture) hide(d time.Duration, msgs ...queue.Message) {
	q.t.ok(q.SetVisibility(q.t.ctx, d, receipts(msgs)...), "SetVisibility")
}

func (q *fixture) release(msgs ...queue.Message) { q.hide(0, msgs...) }

func (q *fixture) purge() int64 {
	n, err := q.Purge(q.t.ctx)
	q.t.ok(err, "Purge")
	return n
}

func (q *fixture) prune(olderThan time.Duration) int64 {
	n, err := q.PruneArchive(q.t.ctx, olderThan)
	q.t.ok(err, "PruneArchive")
	return n
}

func (q *fixture) page(opts queue.PeekOptions) []queue.Message {
	msgs, err := q.Peek(q.t.ctx, opts)
	q.t.ok(err, "Peek")
	return msgs
}

// pages calls Peek page by page, starting at opts.After, and returns all the messages.
func (q *fixture) pages(opts queue.PeekOptions) []queue.Message {
	var all []queue.Message
	for {
		page := q.page(opts)
		if len(page) == 0 {
			return all
		}
		all = append(all, page...)
		opts.After = page[len(page)-1].ID
	}
}

func (q *fixture) queued() []queue.Message { return q.pages(queue.PeekOptions{Max: 500}) }

func (q *fixture) archived() []queue.Message {
	return q.pages(queue.PeekOptions{Archived: true, Max: 500})
}

// has reports whether the message is in the queue or, if archived is set, in the archive.
func (q *fixture) has(id int64, archived bool) bool {
	page := q.page(queue.PeekOptions{Archived: archived, After: id - 1, Max: 1})
	return len(page) == 1 && page[0].ID == id
}

// expectQueued checks the bodies of all the queue's messages, including hidden
// messages, in ID order.
func (q *fixture) expectQueued(want ...string) []queue.Message {
	msgs := q.queued()
	q.t.sameBodies("Peek of the queue", msgs, want)
	return msgs
}

func (q *fixture) expectArchived(want ...string) []queue.Message {
	msgs := q.archived()
	q.t.sameBodies("Peek of the archive", msgs, want)
	return msgs
}

// unchangedBy checks that fn leaves the queue and its archive as they are.
func (q *fixture) unchangedBy(what string, fn func()) {
	state := func() []string { return each(append(q.queued(), q.archived()...), describe) }
	before := state()
	fn()
	after := state()
	q.t.check(slices.Equal(before, after), "%s changed the queue from %v to %v", what, before, after)
}

func describe(m queue.Message) string {
	stamp := func(at time.Time) string { return at.UTC().Truncate(tick).Format(time.RFC3339Nano) }
	return fmt.Sprintf("{ID %d, body %q, headers %q, %v, read %d times, enqueued %s, visible %s, archived %s}",
		m.ID, m.Body, m.Headers, m.Priority, m.ReadCount, stamp(m.EnqueuedAt), stamp(m.VisibleAt), stamp(m.ArchivedAt))
}

func (q *fixture) metrics() queue.Metrics {
	m, err := q.Metrics(q.t.ctx)
	q.t.ok(err, "Metrics")
	return m
}

// counts are the figures of Metrics that do not depend on the clock.
type counts struct{ Visible, Delayed, InFlight, Total int64 }

func (q *fixture) expectCounts(want counts) queue.Metrics {
	m := q.metrics()
	got := counts{m.Visible, m.Delayed, m.InFlight, m.Total}
	q.t.check(got == want, "Metrics gave %+v, want %+v", got, want)
	q.t.check(m.Length == m.Visible+m.Delayed+m.InFlight, "Length is %d with %+v", m.Length, got)
	return m
}

// now reads the store's clock.
func (q *fixture) now() time.Time { return q.metrics().ScrapedAt }

// waitUntil returns once the store's clock is clearly past the given time.
func (q *fixture) waitUntil(at time.Time) {
	q.t.eventually("the store's clock to pass "+at.String(), func() bool { return q.now().After(at.Add(tick)) })
}

func (q *fixture) expectQueuedInAnyOrder(want ...string) {
	msgs := q.queued()
	slices.SortFunc(msgs, func(a, b queue.Message) int { return cmp.Compare(string(a.Body), string(b.Body)) })
	q.t.sameBodies("Peek, sorted by body,", msgs, slices.Sorted(slices.Values(want)))
}
