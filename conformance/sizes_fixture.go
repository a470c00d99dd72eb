package conformance

import (
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// Each of these counts is just above a round size at which a driver is likely to end a page.
const (
	overHundred     = 101
	overThousand    = 1030
	overTenThousand = maxBatchLen + 10
)

// Each of these is just above a number of bytes at which a store is likely to end a page or refuse a document.
const (
	overOneMiB     = 1<<20 + 16<<10
	overSixteenMiB = 17 << 20
)

// quickStoreBudget is the time that a rule may spend on a size that only a quick store can reach.
const quickStoreBudget = 500 * time.Millisecond

// grow calls add(small), and then add(large - small) if the store is quick enough. The time
// decides only how much is checked, and never whether a rule passes.
func grow(small, large int, add func(n int)) {
	start := time.Now()
	add(small)
	if time.Since(start)*time.Duration(large/small) < quickStoreBudget {
		add(large - small)
	}
}

// putMany sends any number of messages, in the longest batches.
func (q *fixture) putMany(out []queue.Outgoing) (sent []int64) {
	for batch := range slices.Chunk(out, maxBatchLen) {
		sent = append(sent, q.put(batch...)...)
	}
	return sent
}

func (q *fixture) driverSend(out ...driver.Outgoing) driver.SendResult {
	res, err := q.t.d.Send(q.t.ctx, driver.SendRequest{Queue: q.Name(), Messages: out})
	q.t.ok(err, "the driver's Send")
	return res
}

// expectDriverReads is expectReads for any number of messages. It calls the driver directly.
func (q *fixture) expectDriverReads(want ...string) (msgs []driver.Message) {
	for batch := range slices.Chunk(want, maxBatchLen) {
		msgs = append(msgs, q.driverRead(len(batch))...)
	}
	q.t.sameBodies("Read", contents(msgs), want)
	q.expectNoneVisible()
	return msgs
}

// expectDriverPeek pages through the queue or its archive, with the greatest Max.
func (q *fixture) expectDriverPeek(archived bool, want ...string) []driver.Message {
	msgs, err := peekAll(q.t, driver.PeekRequest{Queue: q.Name(), Archived: archived, Max: maxBatchLen})
	q.t.ok(err, "the driver's Peek")
	q.t.sameBodies(map[bool]string{false: "Peek of the queue", true: "Peek of the archive"}[archived], contents(msgs), want)
	return msgs
}

// contents converts a driver's messages for sameBodies and sameContents.
func contents(msgs []driver.Message) []queue.Message {
	return each(msgs, func(m driver.Message) queue.Message {
		return queue.Message{Body: m.Body, Headers: m.Headers, Priority: m.Priority}
	})
}

// leaseCall is a call of the driver that takes leases.
type leaseCall struct {
	method string
	call   func([]driver.Lease) (driver.SettleResult, error)
}

func (q *fixture) deleter() leaseCall {
	return leaseCall{"Delete", func(list []driver.Lease) (driver.SettleResult, error) {
		return q.t.d.Delete(q.t.ctx, driver.SettleRequest{Queue: q.Name(), Leases: list})
	}}
}

func (q *fixture) archiver() leaseCall {
	return leaseCall{"Archive", func(list []driver.Lease) (driver.SettleResult, error) {
		return q.t.d.Archive(q.t.ctx, driver.SettleRequest{Queue: q.Name(), Leases: list})
	}}
}

func (q *fixture) unreader(delay time.Duration, note *driver.Note) leaseCall {
	return leaseCall{"Unread", func(list []driver.Lease) (driver.SettleResult, error) {
		return q.t.d.Unread(q.t.ctx, driver.SettleRequest{Queue: q.Name(), Leases: list, Delay: delay, Note: note})
	}}
}

func (q *fixture) hider(visibility time.Duration, note *driver.Note) leaseCall {
	return leaseCall{"SetVisibility", func(list []driver.Lease) (driver.SettleResult, error) {
		return q.t.d.SetVisibility(q.t.ctx, driver.SetVisibilityRequest{Queue: q.Name(), Leases: list, Visibility: visibility, Note: note})
	}}
}

// mover needs one of out for each lease.
func (q *fixture) mover(to *fixture, out ...driver.Outgoing) leaseCall {
	return leaseCall{"Move", func(list []driver.Lease) (driver.SettleResult, error) {
		return q.t.d.Move(q.t.ctx, driver.MoveRequest{Queue: q.Name(), Leases: list, To: to.Name(), Messages: out})
	}}
}

// settleAll makes the call in the longest batches, and checks that every lease holds.
func (t *ruleRun) settleAll(s leaseCall, msgs ...driver.Message) {
	for batch := range slices.Chunk(leases(msgs...), maxBatchLen) {
		t.expectOutcomes(s, batch, func(int) bool { return true })
	}
}

// expectOutcomes makes one call. It checks which leases hold, and that the request is unchanged.
func (t *ruleRun) expectOutcomes(s leaseCall, list []driver.Lease, holds func(i int) bool) driver.SettleResult {
	given := slices.Clone(list)
	res, err := s.call(given)
	t.ok(err, s.method)
	t.check(slices.Equal(given, list), "%s changed the leases of its request", s.method)
	for i, held := range res.Held {
		if held != holds(i) {
			t.fatalf("%s gave Held = %v for %+v, which is at position %d of %d", s.method, held, list[i], i, len(list))
		}
	}
	clear(given)
	return res
}

// driverPublish gives every subscription of the topic every message.
func (t *ruleRun) driverPublish(topic string, out ...driver.Outgoing) driver.PublishResult {
	req := publishToAll(topic, make([]string, len(out))...)
	req.Messages = out
	res, err := t.d.Publish(t.ctx, req)
	t.ok(err, "the driver's Publish")
	return res
}

// ownTopic subscribes the queue to a new topic.
func (q *fixture) ownTopic() string {
	topic := uniqueName()
	q.t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()})
	return topic
}

func (q *fixture) holdKeys(remaining time.Duration, names ...string) {
	keys := each(names, func(name string) driver.HeldKey { return driver.HeldKey{Name: name, Remaining: remaining} })
	_, err := q.t.d.Send(q.t.ctx, driver.SendRequest{Queue: q.Name(), HoldKeys: keys})
	q.t.ok(err, "the driver's Send with HoldKeys")
}

// noteIfSupported returns nil if the driver has no notes.
func (t *ruleRun) noteIfSupported(text string) *driver.Note {
	if !t.d.Features().Notes {
		return nil
	}
	return &driver.Note{Text: text}
}

// restartIfPossible is restart on a store that can be opened again.
func (t *ruleRun) restartIfPossible(keep ...*fixture) {
	if t.store.Reopens {
		t.restart(keep...)
	}
}

func (q *fixture) expectArchiveSize(want int) {
	n, err := q.ArchiveSize(q.t.ctx)
	q.t.ok(err, "ArchiveSize")
	q.t.check(n == int64(want), "ArchiveSize gave %d, want %d", n, want)
}

func (t *ruleRun) expectRemoved(method string, got int64, want int) {
	t.check(got == int64(want), "%s removed %d messages, want %d", method, got, want)
}
