package conformance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var byIDRules = []rule{{
	name:      "by_id/get_finds_that_message",
	statement: "Get returns the message with that ID from the queue or the archive, or else ErrNoMessage, and changes nothing.",
	run: func(t *ruleRun) {
		q := t.queue()
		out := []queue.Outgoing{fullMessage("deleted"), fullMessage("archived"), fullMessage("running"), fullMessage("ready")}
		sent := q.put(out...)
		msgs := q.take(3)
		q.remove(msgs[0])
		q.archive(msgs[1])
		q.unchangedBy("Get", func() {
			for i := 1; i < len(out); i++ {
				m := q.get(sent[i])
				t.sameContent("Get", m, out[i])
				t.check(m.Receipt == queue.Receipt{}, "Get gave a receipt")
			}
			q.expectMissing(sent[0], sent[3]+1, 0, -1, math.MinInt64, math.MaxInt64)
		})
		q.remove(msgs[2])
		t.expectReadCount(q.expectReads(string(out[3].Body))[0], 1)
	},
}, {
	name:      "by_id/exact_peek_gives_no_neighbour",
	statement: "An exact Peek returns the message asked for, with its lease and the store's clock, or none.",
	needs:     canPeekExact,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.send("deleted", "archived", "queued")
		msgs := q.take(2)
		q.remove(msgs[0])
		q.archive(msgs[1])
		exact := func(id int64, archived bool, want int) driver.PeekResult {
			res, err := t.d.Peek(t.ctx, driver.PeekRequest{Queue: q.Name(), Archived: archived, After: id - 1, Max: 1, Exact: true})
			t.ok(err, "an exact Peek")
			t.check(len(res.Messages) == want, "an exact Peek of ID %d, with Archived = %v, gave %d messages, want %d", id, archived, len(res.Messages), want)
			return res
		}
		exact(sent[0], false, 0)
		exact(sent[0], true, 0)
		exact(sent[1], false, 0)
		exact(sent[1], true, 1)
		exact(sent[2], true, 0)
		before := q.now()
		res := exact(sent[2], false, 1)
		t.expectBetween("Now, in an exact Peek,", res.Now, before, q.now())
		t.expectHeld("Delete with an exact Peek's lease", true)(t.d.Delete(t.ctx, q.settleRequest(res.Messages...)))
	},
}, {
	name:      "by_id/cancel_removes_in_any_state",
	statement: "Cancel removes queued messages for good, whatever their state, counts them, and touches no other message.",
	run: func(t *ruleRun) {
		q, id := t.queueInEveryState()
		spared := q.send("spared")[0]
		q.via(t.peer()).expectCancelled(4, id[queue.Ready], id[queue.Archived], id[queue.Running], id[queue.Retrying], id[queue.Delayed], id[queue.Ready], spared+1, 0)
		q.expectCancelled(0, id[queue.Running])
		q.expectCancelled(0)
		if t.store.Reopens {
			t.restart(q)
		}
		q.expectQueued("spared")
		q.expectArchived("archived")
		q.expectRetrying(0)
		t.expectReadCount(q.expectReads("spared")[0], 1)
		many := q.send(numbered("m", 105)...)
		q.expectCancelled(len(many), many...)
		q.expectNoneVisible()
	},
}, {
	name:      "by_id/cancel_ends_the_handler",
	statement: "Cancel ends a running handler's context. The message never comes back and makes no dead letter, whatever the handler returns.",
	run: func(t *ruleRun) {
		q := t.queue()
		other, dead := q.via(t.peer()), t.create(t.dropAtEnd(queue.DeadLetterName(q.Name())))
		results := []error{storeFault{}, queue.Permanent(storeFault{}), queue.Snooze(0)}
		sent := q.send(numbered("m", len(results))...)
		var runs, ended atomic.Int32
		opts := queue.ConsumeOptions{Concurrency: len(results), Visibility: t.stretch(3 * shortWait)}
		stop := q.consume(opts, func(ctx context.Context, m queue.Message) error {
			defer ended.Add(1)
			result := results[int(runs.Add(1))%len(results)]
			if _, err := other.Cancel(t.ctx, m.ID); err != nil {
				t.errorf("Cancel failed: %v", err)
			}
			<-ctx.Done()
			return result
		})
		t.eventually("the handlers' contexts to end", func() bool { return int(ended.Load()) >= len(results) && q.metrics().Length == 0 })
		stop()
		q.expectMissing(sent...)
		q.expectNoneVisible()
		dead.expectQueued()
	},
}, {
	name:      "by_id/cancel_outlasts_a_read",
	statement: "Cancel removes a message that a Read takes at the same moment.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		for range 15 {
			id := q.send("m")[0]
			t.concurrently(2, func(i int) {
				if i == 0 {
					other.read(1, forever)
				} else {
					q.expectCancelled(1, id)
				}
			})
		}
		// Force the race that the rounds above may have missed.
		id := q.send("m")[0]
		q.via(t.client(&readBeforeDelete{Driver: unclosableDriver{t.d}})).expectCancelled(1, id)
		q.expectQueued()
	},
}, {
	name:      "by_id/reschedule_spares_the_running",
	statement: "Reschedule moves any queued message that is not running, costs no attempt and keeps the last error. Without notes it is unsupported.",
	run: func(t *ruleRun) {
		q, id := t.queueInEveryState()
		all := each(statesOfQueue, func(s queue.State) int64 { return id[s] })
		if !t.d.Features().Notes {
			q.unchangedBy("an unsupported Reschedule", func() {
				_, err := q.Reschedule(t.ctx, 0, all...)
				t.is(err, errors.ErrUnsupported, "Reschedule without notes")
			})
			return
		}
		q.unchangedBy("Reschedule of a running and an archived message", func() { q.expectRescheduled(0, 0, id[queue.Running], id[queue.Archived], math.MaxInt64) })
		before := q.now()
		q.expectRescheduled(3, forever/2, all...)
		for was, is := range map[queue.State]queue.State{queue.Ready: queue.Delayed, queue.Delayed: queue.Delayed, queue.Retrying: queue.Retrying} {
			t.expectBetween("VisibleAt less the delay", q.expectState(id[was], is).VisibleAt.Add(-forever/2), before, q.now())
		}
		q.expectNoneVisible()
		for _, state := range []queue.State{queue.Retrying, queue.Ready, queue.Delayed} {
			q.via(t.peer()).expectRescheduled(1, 0, id[state])
			m := q.expectReads(string(state))[0]
			if state == queue.Retrying {
				t.expectReadCount(m, 2)
				t.expectLastError(m, "boom")
			} else {
				t.expectReadCount(m, 1)
			}
			q.expectState(m.ID, queue.Running)
		}
	},
}, {
	name:      "by_id/rescheduled_message_waits_again",
	statement: "A message whose lease lapsed is not running: it can be rescheduled again and again, and is delivered when due.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q, delay := t.queue(), t.stretch(shortWait/2)
		id := q.send("m")[0]
		q.waitUntil(q.lease(1, tick)[0].VisibleAt)
		q.expectRescheduled(1, forever, id)
		q.expectState(id, queue.Retrying)
		before := q.now()
		q.expectRescheduled(1, delay, id)
		m := q.awaitMessage()
		t.expectBetween("the time of the Read less the delay", m.VisibleAt.Add(-forever-delay), before, q.now())
		t.expectReadCount(m, 2)
	},
}, {
	name:      "by_id/resend_copies_from_the_archive",
	statement: "Resend stores archived messages as new ones, all or none, and the archive keeps its copies.",
	run: func(t *ruleRun) {
		q, out := t.queue(), []queue.Outgoing{fullMessage("a"), fullMessage("b")}
		sent := q.put(out[0])
		q.archive(q.failOnce())
		sent = append(sent, q.put(out[1], delayed("queued", forever))...)
		q.archive(q.takeOne())
		q.unchangedBy("a Resend that failed", func() {
			_, err := q.Resend(t.ctx, sent...)
			t.is(err, queue.ErrNoMessage, "Resend of a message that is not archived")
		})
		again := q.resend(sent[:2]...)
		t.expectIncreasing("Resend", append(sent, again...)...)
		for i, m := range q.take(2) {
			t.sameContent("Read after Resend", m, out[i])
			t.check(m.ID == again[i], "Resend gave the ID %d, and Read %d", again[i], m.ID)
			t.expectReadCount(m, 1)
			t.expectLastError(m, "")
		}
		t.sameContents("Peek of the archive", q.archived(), out)
	},
}, {
	name:      "by_id/missing_queue_is_reported",
	statement: "Calls by ID, and those on settings, give ErrNoQueue for a queue that does not exist.",
	run: func(t *ruleRun) {
		q, features := t.queue(), t.d.Features()
		id := q.send("m")[0]
		q.get(id)
		t.ok(t.peer().Drop(t.ctx, q.Name()), "Drop")
		errs := map[string]error{}
		_, errs["Get"] = q.Get(t.ctx, id)
		_, errs["Cancel"] = q.Cancel(t.ctx, id)
		_, errs["Cancel of nothing"] = q.Cancel(t.ctx)
		_, errs["Resend"] = q.Resend(t.ctx, id)
		_, errs["Settings"] = q.Settings(t.ctx)
		_, errs["Metadata"] = q.Metadata(t.ctx)
		if features.Notes {
			_, errs["Reschedule"] = q.Reschedule(t.ctx, 0, id)
		}
		if features.Records {
			errs["Pause"], errs["Resume"] = q.Pause(t.ctx), q.Resume(t.ctx)
		}
		for what, err := range errs {
			t.is(err, queue.ErrNoQueue, what+" on a missing queue")
		}
	},
}, {
	name:      "by_id/calls_follow_the_transaction",
	statement: "Get, Cancel and Reschedule through With see the transaction's own work, and take effect with its commit. Without PeekExact they are unsupported.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q, features := t.queue(), t.d.Features()
		sent := q.put(delayed("archived", 0), delayed("cancelled", forever), delayed("rescheduled", forever))
		held := q.takeOne()
		if !features.PeekExact {
			tx := t.begin()
			_, err := tx.on(q).Cancel(t.ctx, sent[1])
			tx.commit()
			t.is(err, errors.ErrUnsupported, "Cancel in a transaction without PeekExact")
			q.expectQueued("archived", "cancelled", "rescheduled")
			return
		}
		work := func() *txn {
			tx := t.begin()
			in := tx.on(q)
			own := in.send("own")[0]
			in.expectState(own, queue.Ready)
			in.expectCancelled(2, own, sent[1])
			in.expectMissing(own, sent[1])
			in.archive(held)
			in.expectState(held.ID, queue.Archived)
			if features.Notes {
				in.expectRescheduled(1, 0, sent[2])
				in.expectState(sent[2], queue.Ready)
			}
			return tx
		}
		q.unchangedBy("a transaction that was rolled back", func() { work().rollback() })
		work().commit()
		q.expectQueued("rescheduled")
		if features.Notes {
			t.expectReadCount(q.expectReads("rescheduled")[0], 1)
		}
	},
}, {
	name:      "by_id/old_transaction_sees_the_present",
	statement: "Cancel and Reschedule through With go by a message's present state, however old the transaction is, or fail and change nothing.",
	needs:     canTx | canPeekExact | canNotes | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.send("running", "cancelled")
		tx := t.begin()
		in := tx.on(q)
		in.expectMissing(sent[1] + 1)
		held := q.take(2)
		moved, err := in.Reschedule(t.ctx, 0, sent[0])
		t.check(moved == 0, "Reschedule in an old transaction moved a running message")
		var removed int64
		if err == nil {
			removed, err = in.Cancel(t.ctx, sent[1])
		}
		if err != nil {
			// Under snapshot isolation the store may refuse to touch a row that has changed.
			tx.rollback()
			q.remove(held...)
			return
		}
		t.check(removed == 1, "Cancel in an old transaction missed a message that was read meanwhile")
		tx.commit()
		q.expectQueued("running")
		q.expectNoneVisible()
	},
}}

// readBeforeDelete is a driver on which a Read comes just before the first Delete.
type readBeforeDelete struct {
	driver.Driver
	raced atomic.Bool
}

func (d *readBeforeDelete) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	if !d.raced.Swap(true) {
		if _, err := d.Read(ctx, driver.ReadRequest{Queue: req.Queue, Max: 1, Visibility: forever}); err != nil {
			return driver.SettleResult{}, err
		}
	}
	return d.Driver.Delete(ctx, req)
}

// expectMissing checks that the messages are neither in the queue nor in its archive.
func (q *fixture) expectMissing(ids ...int64) {
	for _, id := range ids {
		_, err := q.Get(q.t.ctx, id)
		q.t.is(err, queue.ErrNoMessage, fmt.Sprint("Get of the missing ID ", id))
	}
}

// expectCancelled checks that Cancel counts want of the messages.
func (q *fixture) expectCancelled(want int, ids ...int64) {
	n := q.cancel(ids...)
	q.t.check(n == int64(want), "Cancel counted %d messages, want %d", n, want)
}

// expectRescheduled checks that Reschedule counts want of the messages.
func (q *fixture) expectRescheduled(want int, delay time.Duration, ids ...int64) {
	n := q.reschedule(delay, ids...)
	q.t.check(n == int64(want), "Reschedule counted %d messages, want %d", n, want)
}
