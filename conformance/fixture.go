package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// fixture is a queue whose lower-case methods fail the rule on any error.
type fixture struct {
	*queue.Queue
	t *trial
}

// queue creates an empty queue.
func (t *trial) queue() *fixture { return t.create(t.name()) }

func (t *trial) create(name string, opts ...queue.CreateOption) *fixture {
	q, err := t.c.Create(t.ctx, name, opts...)
	t.ok(err, "Create")
	return &fixture{q, t}
}

// via returns the same queue as another client sees it.
func (q *fixture) via(c *queue.Client) *fixture { return &fixture{c.Queue(q.Name()), q.t} }

func (q *fixture) drop() { q.t.ok(q.t.c.Drop(q.t.ctx, q.Name()), "Drop") }

func plain(bodies ...string) []queue.Outgoing {
	return each(bodies, func(b string) queue.Outgoing { return queue.Outgoing{Body: []byte(b)} })
}

func delayed(body string, d time.Duration) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), Delay: d}
}

func ranked(body string, p queue.Priority) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), Priority: p}
}

// rich is a message that uses every part of the content.
func rich(label string) queue.Outgoing {
	return queue.Outgoing{
		Body:     []byte("\x00\xff" + label),
		Headers:  map[string]string{"Label": label, "empty": ""},
		Priority: queue.High,
	}
}

func numbered(prefix string, n int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprint(prefix, i)
	}
	return bodies
}

func each[From, To any](from []From, fn func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = fn(v)
	}
	return to
}

func bodies(msgs []queue.Message) []string {
	return each(msgs, func(m queue.Message) string { return string(m.Body) })
}

func ids(msgs []queue.Message) []int64 {
	return each(msgs, func(m queue.Message) int64 { return m.ID })
}

func receipts(msgs []queue.Message) []queue.Receipt {
	return each(msgs, func(m queue.Message) queue.Receipt { return m.Receipt })
}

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

// held sends a message to a queue with none visible, and reads it.
func (q *fixture) held(body string) queue.Message {
	q.send(body)
	return q.takeOne()
}

// next reads a message that must become visible in the end.
func (q *fixture) next() queue.Message {
	var msgs []queue.Message
	q.t.eventually("a hidden message to become visible", func() bool {
		msgs = q.read(1, forever)
		return len(msgs) > 0
	})
	return msgs[0]
}

// yields reads the queue dry, and checks what came and in which order.
func (q *fixture) yields(want ...string) []queue.Message {
	msgs := q.take(len(want))
	msgs = append(msgs, q.read(10, forever)...)
	q.t.sameBodies("Read", msgs, want)
	return msgs
}

// isDry checks that no message is visible.
func (q *fixture) isDry() { q.yields() }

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

// pages returns every message from opts on.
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

// has reports whether the message is in the queue, or else in its archive.
func (q *fixture) has(id int64, archived bool) bool {
	page := q.page(queue.PeekOptions{Archived: archived, After: id - 1, Max: 1})
	return len(page) == 1 && page[0].ID == id
}

// holds checks the queue's messages, hidden ones too, in ID order.
func (q *fixture) holds(want ...string) []queue.Message {
	msgs := q.queued()
	q.t.sameBodies("Peek of the queue", msgs, want)
	return msgs
}

func (q *fixture) archiveHolds(want ...string) []queue.Message {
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

func (q *fixture) counts(want counts) queue.Metrics {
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

// between checks a time of the store's against two readings of its clock.
func (t *trial) between(what string, got, from, to time.Time) {
	t.check(!got.Before(from.Add(-tick)), "%s is %v, which is %v too early by the store's clock", what, got, from.Sub(got))
	t.check(!got.After(to.Add(2*tick)), "%s is %v, which is %v too late by the store's clock", what, got, got.Sub(to))
}

func (t *trial) sameTime(what string, got, want time.Time) {
	t.check(got.Sub(want).Abs() <= tick, "%s is %v, want %v", what, got, want)
}

func (t *trial) sameBodies(what string, msgs []queue.Message, want []string) {
	got := bodies(msgs)
	if slices.Equal(got, want) {
		return
	}
	// Of long lists, show the part that differs.
	from := 0
	for len(got)-from > 12 && len(want)-from > 12 && got[from] == want[from] {
		from++
	}
	t.fatalf("%s gave %d messages, want %d; from position %d, got %.30q, want %.30q", what, len(got), len(want),
		from, got[from:min(from+12, len(got))], want[from:min(from+12, len(want))])
}

// sameContent checks that a message is the one that was sent.
func (t *trial) sameContent(what string, got queue.Message, sent queue.Outgoing) {
	if !bytes.Equal(got.Body, sent.Body) && (!t.store.NormalizesJSON || !sameJSON(got.Body, sent.Body)) {
		t.fatalf("%s gave the body %.80q (%d bytes), want %.80q (%d bytes)", what, got.Body, len(got.Body), sent.Body, len(sent.Body))
	}
	t.check(maps.Equal(got.Headers, sent.Headers), "%s gave the headers %.40q, want %.40q", what, got.Headers, sent.Headers)
	t.check(got.Priority == sent.Priority, "%s gave the priority %v, want %v", what, got.Priority, sent.Priority)
}

func (t *trial) sameContents(what string, got []queue.Message, sent []queue.Outgoing) {
	t.check(len(got) == len(sent), "%s gave %d messages, want %d", what, len(got), len(sent))
	for i := range got {
		t.sameContent(what, got[i], sent[i])
	}
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

func (t *trial) readCount(m queue.Message, want int) {
	t.check(m.ReadCount == want, "message %.30q has the read count %d, want %d", m.Body, m.ReadCount, want)
}

func (t *trial) rising(what string, list ...int64) {
	var last int64
	for _, id := range list {
		t.check(id > last, "%s: ID %d came after %d", what, id, last)
		last = id
	}
}

// settler is one of the calls that take receipts.
type settler struct {
	name string
	call func(q *fixture, r ...queue.Receipt) error
}

var settlers = []settler{
	{"Delete", func(q *fixture, r ...queue.Receipt) error { return q.Delete(q.t.ctx, r...) }},
	{"Archive", func(q *fixture, r ...queue.Receipt) error { return q.Archive(q.t.ctx, r...) }},
	{"SetVisibility", func(q *fixture, r ...queue.Receipt) error { return q.SetVisibility(q.t.ctx, 0, r...) }},
}

// refuses checks that every call finds the receipt stale and changes nothing.
func (q *fixture) refuses(r queue.Receipt, which string) {
	q.unchangedBy("a receipt "+which, func() {
		for _, s := range settlers {
			q.t.is(s.call(q, r), queue.ErrStaleReceipt, s.name+" with a receipt "+which)
		}
	})
}

// claim is take on the driver itself, for the rules that need leases.
func (q *fixture) claim(n int) []driver.Message {
	res, err := q.t.d.Read(q.t.ctx, driver.ReadRequest{Queue: q.Name(), Max: n, Visibility: forever})
	q.t.ok(err, "the driver's Read")
	if got := len(res.Messages); got < n {
		q.t.check(res.More, "the driver's Read gave %d of %d visible messages, and did not set More", got, n)
		return append(res.Messages, q.claim(n-got)...)
	}
	return res.Messages
}

// inspect is queued on the driver itself.
func (q *fixture) inspect() []driver.Message {
	all, err := peekAll(q.t, driver.PeekRequest{Queue: q.Name(), Max: 500})
	q.t.ok(err, "the driver's Peek")
	return all
}

func peekAll(t *trial, req driver.PeekRequest) ([]driver.Message, error) {
	var all []driver.Message
	for {
		res, err := t.d.Peek(t.ctx, req)
		if err != nil || len(res.Messages) == 0 {
			return all, err
		}
		all = append(all, res.Messages...)
		req.After = all[len(all)-1].ID
	}
}

func leases(msgs ...driver.Message) []driver.Lease {
	return each(msgs, func(m driver.Message) driver.Lease { return m.Lease })
}

// settling returns a request for the driver with the leases of msgs.
func (q *fixture) settling(msgs ...driver.Message) driver.SettleRequest {
	return driver.SettleRequest{Queue: q.Name(), Leases: leases(msgs...)}
}

// expectHeld returns a check of a driver's outcomes, to be given the call's results.
func (t *trial) expectHeld(what string, want ...bool) func(driver.SettleResult, error) {
	return func(res driver.SettleResult, err error) {
		t.ok(err, what)
		t.check(slices.Equal(res.Held, want), "%s gave Held = %v, want %v", what, res.Held, want)
	}
}

func raw(bodies ...string) []driver.Outgoing {
	return each(bodies, func(b string) driver.Outgoing { return driver.Outgoing{Body: []byte(b)} })
}
