package conformance

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// largeRead is above the size at which the core runs Reads in parallel.
const largeRead = 100

var batchingRules = []rule{{
	name:      "grouping/unread_restores_the_message",
	statement: "Unread gives a message back its read count, and makes it visible at once and no later in the order than it was.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a", "b", "c")
		t.pause()
		q.send("d")
		msgs := q.driverRead(3)
		t.pause()
		t.expectHeld("Unread", true, true)(t.d.Unread(t.ctx, q.settleRequest(msgs[0], msgs[1])))
		q.expectCounts(counts{Visible: 3, InFlight: 1, Total: 4})
		t.expectHeld("a second Unread", false)(t.d.Unread(t.ctx, q.settleRequest(msgs[0])))
		if t.store.Reopens {
			t.restart(q)
		}
		got := q.take(3)
		t.sameBodies("Read after Unread", got[2:], []string{"d"})
		for _, m := range got {
			t.expectReadCount(m, 1)
		}
		q.release(got[0])
		t.expectHeld("Unread of a second delivery", true)(t.d.Unread(t.ctx, q.settleRequest(q.driverRead(1)...)))
		t.expectReadCount(q.takeOne(), 2)
	},
}, {
	name:      "grouping/unread_goes_back_to_the_front",
	statement: "A message that is unread is the next one read, however far reading has moved on.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a")
		first := q.driverRead(1)
		// Keep reading for long enough that a driver's scan cursor moves past the first message.
		for _, body := range numbered("m", 3) {
			t.sleep(t.stretch(2 * shortWait))
			q.sendAndRead(body)
		}
		q.send("b")
		t.expectHeld("Unread", true)(t.d.Unread(t.ctx, q.settleRequest(first...)))
		q.expectReads("a", "b")
	},
}, {
	name:      "grouping/unread_needs_the_lease",
	statement: "Unread with a stale lease changes nothing.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("read again", "deleted")
		msgs := q.driverRead(2)
		q.driverRelease(msgs[0])
		t.expectHeld("Delete", true)(t.d.Delete(t.ctx, q.settleRequest(msgs[1])))
		q.takeOne()
		q.unchangedBy("Unread with stale leases", func() {
			t.expectHeld("Unread", false, false)(t.d.Unread(t.ctx, q.settleRequest(msgs...)))
		})
	},
}, {
	name:      "grouping/abandoned_read_costs_nothing",
	statement: "A Read whose caller left strands no message and costs it no read count.",
	run: func(t *ruleRun) {
		t.abandonRead(1)
		t.abandonRead(largeRead)
	},
}, {
	name:      "grouping/large_reads_share_no_message",
	statement: "Large Reads that one client makes at once get each message once between them, and each in order.",
	run: func(t *ruleRun) {
		const readers, messages = 10, 20 * largeRead
		q := t.queue()
		q.send(numbered("m", messages)...)
		batched := q.via(t.interceptedClient(interceptor{}))
		var got deliverySet
		t.concurrently(readers, func(i int) {
			// One reader asks for a single message, because the core schedules small Reads differently.
			size := min(1+i*largeRead, largeRead+i)
			t.eventually("every message to be read", func() bool {
				msgs := batched.read(size, forever)
				t.expectIncreasing("one Read", ids(msgs)...)
				for _, m := range msgs {
					got.addFirstDelivery(t, m.Body, m.ReadCount)
				}
				return got.len() >= messages
			})
		})
		q.expectCounts(counts{InFlight: messages, Total: messages})
	},
}, {
	name:      "grouping/callers_get_their_own_results",
	statement: "Each of many concurrent callers gets its own IDs, its own lease time and the outcome of its own receipts.",
	run: func(t *ruleRun) {
		const callers, rounds = 16, 4
		q := t.queue().via(t.interceptedClient(interceptor{}))
		var sent [callers][]int64
		t.concurrently(callers, func(i int) {
			for _, body := range numbered(fmt.Sprint(i, "-"), rounds) {
				sent[i] = append(sent[i], q.send(body)...)
			}
		})
		q.expectSenderIDs(sent[:])
		before := q.now()
		t.concurrently(callers, func(i int) {
			lease := forever * time.Duration(1+i%3)
			var msgs []queue.Message
			t.eventually("a reader to get its share", func() bool {
				msgs = append(msgs, q.read(rounds-len(msgs), lease)...)
				return len(msgs) == rounds
			})
			after := q.now()
			for _, m := range msgs {
				t.expectBetween("VisibleAt less the caller's visibility time", m.VisibleAt.Add(-lease), before, after)
				q.remove(m)
				t.is(q.Delete(t.ctx, m.Receipt), queue.ErrStaleReceipt, "a second Delete")
			}
		})
		q.expectQueued()
	},
}, {
	name:      "grouping/one_caller_fails_no_other",
	statement: "One caller's refused message or ended context fails nobody who was batched with it.",
	run: func(t *ruleRun) {
		entered, unblock := make(chan struct{}), make(chan struct{})
		enter := sync.OnceFunc(func() { close(entered) })
		q := t.queue().via(t.interceptedClient(interceptor{send: func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			enter()
			select {
			case <-unblock:
			case <-ctx.Done():
				return driver.SendResult{}, ctx.Err()
			}
			for _, m := range req.Messages {
				if string(m.Body) == "refused" {
					return driver.SendResult{}, driver.ErrTooLarge
				}
			}
			return t.d.Send(ctx, req)
		}}))
		first := t.spawn(func() { q.send("first") })
		t.await("the first Send to reach the driver", entered)
		want := numbered("m", 6)
		t.concurrently(len(want)+2, func(i int) {
			switch i - len(want) {
			case 0:
				_, err := q.SendBatch(t.ctx, plain("beside refused", "refused"))
				t.is(err, queue.ErrTooLarge, "Send of a message that the store refuses")
			case 1:
				defer close(unblock)
				ctx, cancel := context.WithTimeout(t.ctx, t.stretch(shortWait/4))
				defer cancel()
				_, err := q.SendBatch(ctx, plain("refused"))
				t.is(err, context.DeadlineExceeded, "a Send whose context ended while it waited")
			default:
				q.send(want[i])
			}
		})
		t.await("the first Send to return", first)
		q.expectQueuedInAnyOrder(append(want, "first")...)
	},
}}

// abandonRead ends a Read's context once the driver has claimed its message.
func (t *ruleRun) abandonRead(limit int) {
	q := t.queue()
	q.send("m")
	ctx, leave := context.WithCancel(t.ctx)
	defer leave()
	left := make(chan struct{})
	slow := q.via(t.interceptedClient(interceptor{read: func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
		res, err := t.d.Read(ctx, req)
		leave()
		// The core may keep the caller blocked until this driver call returns, so limit the wait.
		select {
		case <-left:
		case <-time.After(t.stretch(shortWait)):
		}
		return res, err
	}}))
	msgs, err := slow.Read(ctx, queue.ReadOptions{Max: limit, Visibility: forever})
	close(left)
	if err == nil {
		t.sameBodies("a Read that succeeded as its context ended", msgs, []string{"m"})
		return
	}
	t.is(err, context.Canceled, "a Read whose caller left")
	t.expectReadCount(q.awaitMessage(), 1)
}
