package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var sendRules = []rule{{
	name:      "send/is_stored_on_return",
	statement: "Once Send has returned, every client of the store finds the message.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		for _, body := range numbered("m", 10) {
			q.send(body)
			other.expectReads(body)
		}
	},
}, {
	name:      "send/survives_restart",
	statement: "Messages, delays, leases, deletions and the archive are all there when the store is opened again.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("deleted", "archived", "leased", "released", "extended")
		msgs := q.take(5)
		q.remove(msgs[0])
		q.archive(msgs[1])
		q.release(msgs[3])
		q.hide(2*forever, msgs[4])
		t.pause()
		q.put(withPriority("low", queue.Low), delayed("delayed", forever), withPriority("normal", queue.Normal), withPriority("high", queue.High))
		q.unchangedBy("a restart", func() { t.restart(q) })
		q.expectCounts(counts{Visible: 4, Delayed: 1, InFlight: 2, Total: 9})
		q.expectReads("high", "released", "normal", "low")
	},
}, {
	name:      "send/flush_changes_nothing",
	statement: "Flush succeeds, and leaves every message as it is.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a", "b")
		m := q.takeOne()
		q.unchangedBy("Flush", func() { t.ok(t.c.Flush(t.ctx), "Flush") })
		q.remove(m)
		q.expectReads("b")
	},
}, {
	name:      "send/batch_is_whole",
	statement: "A batch is stored whole: nobody ever sees a part of it.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		t.observeEach(5, func(round int) { q.send(numbered(fmt.Sprint(round, "-"), batchLen)...) }, other.expectWholeBatches)
		q.expectCounts(counts{Visible: 5 * batchLen, Total: 5 * batchLen})
	},
}, {
	name:      "send/interrupted_batch_is_whole_or_absent",
	statement: "A batch whose context ends is stored whole or not at all, and not at all if the error is ErrNotStored.",
	run: func(t *ruleRun) {
		q := t.queue()
		var certain, possible int64
		t.interrupt(func(ctx context.Context) {
			batch := driverMessages(numbered(uniqueName(), batchLen)...)
			_, err := t.d.Send(ctx, driver.SendRequest{Queue: q.Name(), Messages: batch})
			if err == nil {
				certain += batchLen
			}
			if !errors.Is(err, driver.ErrNotStored) {
				possible += batchLen
			}
			q.expectWholeBatches()
		})
		m := q.metrics()
		t.check(m.Length >= certain && m.Length <= possible, "the queue has %d messages, but by Send's answers from %d to %d", m.Length, certain, possible)
		t.check(m.Total >= m.Length, "Total is %d with %d messages in the queue", m.Total, m.Length)
	},
}, {
	name:      "send/ids_rise",
	statement: "IDs are positive and rise, within a batch and from one Send to the next, whichever client sends.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		sent := slices.Concat(q.send("a"), other.send("b", "c"), q.put(withPriority("d", queue.Low), delayed("e", forever), withPriority("f", queue.Critical)), other.send("g"), q.send("h"))
		t.expectIncreasing("Send", sent...)
		stored := ids(q.expectQueued("a", "b", "c", "d", "e", "f", "g", "h"))
		t.check(slices.Equal(stored, sent), "Send gave the IDs %v, and Peek %v", sent, stored)
	},
}, {
	name:      "send/ids_are_not_reused",
	statement: "An ID is not used again after its message is deleted, archived or purged.",
	run:       func(t *ruleRun) { t.expectIDsNotReused(func(*fixture) {}) },
}, {
	name:      "send/ids_are_not_reused_after_restart",
	statement: "An ID is not used again after an emptied store is opened again.",
	needs:     canReopen,
	run:       func(t *ruleRun) { t.expectIDsNotReused(func(q *fixture) { t.restart(q) }) },
}, {
	name:      "send/concurrent_ids_are_right",
	statement: "Each of many concurrent senders gets the IDs of its own messages.",
	run: func(t *ruleRun) {
		const senders, rounds = 4, 8
		q := t.queue()
		drivers := []driver.Driver{t.d, t.peerDriver()}
		var sent [senders][]int64
		t.concurrently(senders, func(i int) {
			for batch := range slices.Chunk(numbered(fmt.Sprint(i, "-"), 3*rounds), 3) {
				res, err := drivers[i%2].Send(t.ctx, driver.SendRequest{Queue: q.Name(), Messages: driverMessages(batch...)})
				t.ok(err, "the driver's Send")
				sent[i] = append(sent[i], res.IDs...)
			}
		})
		q.expectSenderIDs(sent[:])
	},
}, {
	name:      "send/is_retried_only_if_not_stored",
	statement: "A Send is tried again after ErrNotStored and after no other error, so it is never stored twice.",
	run: func(t *ruleRun) {
		var calls atomic.Int32
		q := t.queue()
		flaky := q.via(t.interceptedClient(interceptor{send: func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			call := calls.Add(1)
			if call == 1 {
				return driver.SendResult{}, fmt.Errorf("%w: %w", driver.ErrNotStored, storeFault{})
			}
			res, err := t.d.Send(ctx, req)
			if call == 3 {
				return driver.SendResult{}, storeFault{}
			}
			return res, err
		}}))
		flaky.send("refused once")
		_, err := flaky.SendBatch(t.ctx, plain("reply lost"))
		t.is(err, storeFault{}, "a Send whose reply was lost")
		q.expectQueued("refused once", "reply lost")
	},
}, {
	name:      "send/negative_delay_means_now",
	statement: "A message with a negative delay is visible at once, and overtakes no other.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(delayed("first", 0), delayed("overdue", -time.Hour), delayed("long overdue", math.MinInt64))
		q.expectReads("first", "overdue", "long overdue")
	},
}}

// batchLen is just above the round sizes, such as 100 and 128, at which a driver is
// likely to split a batch.
const batchLen = 131

func (q *fixture) expectWholeBatches() {
	n := q.metrics().Length
	q.t.check(n%batchLen == 0, "the queue has %d messages, though they were sent %d at a time", n, batchLen)
}

func (t *ruleRun) expectIDsNotReused(between func(*fixture)) {
	q := t.queue()
	var used []int64
	for i, empty := range []func(queue.Message){
		func(m queue.Message) { q.remove(m) },
		func(queue.Message) { q.purge() },
		func(m queue.Message) { q.archive(m); q.prune(0) },
	} {
		m := q.sendAndRead(fmt.Sprint("m", i))
		used = append(used, m.ID)
		empty(m)
		between(q)
	}
	t.expectIncreasing("Send to an emptied queue", append(used, q.send("last")...)...)
}

// expectSenderIDs checks the IDs that sender i got for its bodies i-0, i-1 and
// so on, and that the queue has nothing else.
func (q *fixture) expectSenderIDs(sent [][]int64) {
	stored := map[int64]string{}
	for _, m := range q.queued() {
		stored[m.ID] = string(m.Body)
	}
	for i, own := range sent {
		q.t.expectIncreasing("one sender's messages", own...)
		for n, body := range numbered(fmt.Sprint(i, "-"), len(own)) {
			q.t.check(stored[own[n]] == body, "the sender of %q got ID %d, which is that of %q", body, own[n], stored[own[n]])
			delete(stored, own[n])
		}
	}
	q.t.check(len(stored) == 0, "the queue has messages whose IDs no sender got: %v", stored)
}
