package conformance

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var deadLetterRules = []rule{{
	name:      "dead_letters/after_exactly_max_attempts",
	statement: "A message that always fails goes to Q_dead after exactly MaxAttempts, with its content, origin, attempts and last error.",
	run: func(t *ruleRun) {
		q := t.queue()
		id := q.put(fullMessage("m"))[0]
		var attempts atomic.Int32
		q.drain(queue.ConsumeOptions{MaxAttempts: 3}, func(context.Context, queue.Message) error {
			switch attempts.Add(1) {
			case 1:
				return errors.New("first error")
			case 2:
				panic("a handler's panic")
			}
			return errors.New("last error")
		})
		t.check(attempts.Load() == 3, "the handler ran %d times with MaxAttempts 3", attempts.Load())
		dead := t.named(q.Name() + "_dead").expectReads(string(fullMessage("m").Body))[0]
		t.sameContent("Read of a dead letter", dead, fullMessage("m"))
		f := t.failure(dead)
		t.check(f.Queue == q.Name() && f.ID == id && f.Attempts == 3 && strings.Contains(f.Error, "last error"),
			"the failure record is %+v, want queue %s, ID %d, 3 attempts and the last error", f, q.Name(), id)
		t.check(!f.FailedAt.IsZero(), "the failure record has no time")
	},
}, {
	name:      "dead_letters/catch_a_message_that_kills",
	statement: "A message whose readers all vanished goes to dead letters once its attempts are spent, without another try.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("poison")
		q.release(q.takeOne())
		q.lease(1, tick)
		q.drain(queue.ConsumeOptions{MaxAttempts: 2}, func(context.Context, queue.Message) error {
			t.errorf("the handler ran for a message that had used up its attempts")
			return nil
		})
		t.failure(q.deadLetterQueue().expectQueued("poison")[0])
	},
}, {
	name:      "dead_letters/go_where_they_are_told",
	statement: "Dead letters go to the queue that the caller names, or else to a portable name even if Q_dead is too long.",
	run: func(t *ruleRun) {
		name := uniqueName()
		q, named := t.create(t.dropAtEnd(name+strings.Repeat("x", maxName-len(name)))), t.name()
		q.send("default")
		q.deadLetterAll(queue.ConsumeOptions{}, "no")
		q.send("named")
		q.deadLetterAll(queue.ConsumeOptions{DeadLetter: named}, "no")
		q.deadLetterQueue().expectQueued("default")
		t.named(named).expectQueued("named")
	},
}, {
	name:      "dead_letters/take_any_error_text",
	statement: "An error text with NUL, bad UTF-8 or a megabyte in it still dead-letters a message whose headers are at their limit.",
	run: func(t *ruleRun) {
		q := t.queue()
		full := queue.Outgoing{Body: []byte("full"), Headers: fullHeaders()}
		texts := []string{"nul \x00", "bad \xff \xed\xa0\x80", `\u0000 \ud800 '"`, "long " + strings.Repeat("\x01é", 1<<20/3)}
		for _, text := range texts {
			q.put(full)
			q.deadLetterAll(queue.ConsumeOptions{}, text)
		}
		for i, m := range q.deadLetterQueue().take(len(texts)) {
			t.sameContent("Read of a dead letter", m, full)
			got := t.failure(m).Error
			t.check(strings.Contains(got, texts[i][:4]), "the failure's error is %.40q, want something of %.40q", got, texts[i])
			q.put(queue.Outgoing{Body: m.Body, Headers: m.Headers, Priority: m.Priority})
		}
	},
}, {
	name:      "dead_letters/redrive_brings_them_back",
	statement: "Redrive returns the chosen dead letters, or all of them, to their queue as new messages.",
	run: func(t *ruleRun) {
		q, out := t.queue(), []queue.Outgoing{fullMessage("a"), fullMessage("b"), fullMessage("c")}
		q.put(out...)
		q.deadLetterAll(queue.ConsumeOptions{Concurrency: 1}, "no")
		dead := q.deadLetterQueue().queued()
		t.sameContents("Peek of the dead letters", dead, out)
		for i, opts := range []queue.RedriveOptions{{IDs: []int64{dead[1].ID}}, {}} {
			n, err := q.Redrive(t.ctx, opts)
			t.ok(err, "Redrive")
			t.check(n == int64(i+1), "Redrive counted %d messages, want %d", n, i+1)
		}
		q.deadLetterQueue().expectQueued()
		back := q.take(3)
		t.sameContents("Read after Redrive", back, []queue.Outgoing{out[1], out[0], out[2]})
		t.expectReadCount(back[0], 1)
	},
}, {
	name:      "dead_letters/move_needs_the_lease",
	statement: "The driver's Move replaces each message whose lease holds, and does nothing for the others.",
	needs:     canMove,
	run: func(t *ruleRun) {
		from, to := t.queue(), t.queue()
		to.send("resident")
		from.send("a", "stale", "c")
		msgs := from.driverRead(3)
		from.driverRelease(msgs[1])
		from.takeOne()
		req := driver.MoveRequest{Queue: from.Name(), Leases: leases(msgs...), To: to.Name(), Messages: []driver.Outgoing{
			{Body: fullMessage("a").Body, Headers: fullMessage("a").Headers, Priority: fullMessage("a").Priority}, {Body: []byte("never")}, {Body: []byte("later"), Delay: forever},
		}}
		t.expectHeld("Move", true, false, true)(t.d.Move(t.ctx, req))
		t.expectHeld("the same Move again", false, false, false)(t.d.Move(t.ctx, req))
		from.expectQueued("stale")
		to.expectCounts(counts{Visible: 2, Delayed: 1, Total: 3})
		to.expectQueued("resident", string(fullMessage("a").Body), "later")
		moved := to.takeOne()
		t.sameContent("Read after Move", moved, fullMessage("a"))
		t.expectReadCount(moved, 1)
	},
}, {
	name:      "dead_letters/move_needs_both_queues",
	statement: "The driver's Move gives ErrNoQueue and changes nothing if either queue is missing.",
	needs:     canMove,
	run: func(t *ruleRun) {
		q, missing := t.queue(), t.name()
		q.send("m")
		held := leases(q.driverRead(1)...)
		q.unchangedBy("a Move that failed", func() {
			for _, pair := range [][2]string{{q.Name(), missing}, {missing, q.Name()}} {
				_, err := t.d.Move(t.ctx, driver.MoveRequest{Queue: pair[0], Leases: held, To: pair[1], Messages: driverMessages("moved")})
				t.is(err, driver.ErrNoQueue, "Move with a missing queue")
			}
		})
	},
}, {
	name:      "dead_letters/move_is_atomic",
	statement: "A message that is being moved is in one queue or the other, never in both or in neither.",
	needs:     canMove,
	run: func(t *ruleRun) {
		from, to, other := t.queue(), t.queue(), t.peer()
		from.send(numbered("m", 15)...)
		msgs := from.driverRead(15)
		t.expectAtomicTransfer(len(msgs), func(i int) { t.moveOne(t.d, from, to, msgs[i]) },
			func() int { return len(from.via(other).queued()) }, func() int { return len(to.via(other).queued()) })
	},
}, {
	name:      "dead_letters/opposite_moves_both_finish",
	statement: "Moves in opposite directions at once, as by a consumer and a redrive, neither deadlock nor fail.",
	needs:     canMove,
	run: func(t *ruleRun) {
		const n = 15
		queues, drivers := []*fixture{t.queue(), t.queue()}, []driver.Driver{t.d, t.peerDriver()}
		held := each(queues, func(q *fixture) []driver.Message {
			q.send(numbered(q.Name(), n)...)
			return q.driverRead(n)
		})
		t.concurrently(2, func(i int) {
			for _, m := range held[i] {
				t.moveOne(drivers[i], queues[i], queues[1-i], m)
			}
		})
		for i, q := range queues {
			q.expectQueued(numbered(queues[1-i].Name(), n)...)
		}
	},
}, {
	name:      "dead_letters/move_reports_the_new_ids",
	statement: "If the driver's Move gives IDs, they are those of the messages in their new queue, and zero for a stale lease.",
	needs:     canMove,
	run: func(t *ruleRun) {
		from, to := t.queue(), t.queue()
		to.send(numbered("resident", 5)...)
		from.send("a", "stale", "c")
		msgs := from.driverRead(3)
		from.driverRelease(msgs[1])
		from.takeOne()
		res, err := t.d.Move(t.ctx, driver.MoveRequest{Queue: from.Name(), Leases: leases(msgs...), To: to.Name(), Messages: driverMessages("a", "stale", "c")})
		t.expectHeld("Move", true, false, true)(res, err)
		if res.IDs == nil {
			t.skipWithout("SettleResult.IDs")
		}
		moved := to.expectQueued(append(numbered("resident", 5), "a", "c")...)[5:]
		want := []int64{moved[0].ID, 0, moved[1].ID}
		t.check(slices.Equal(res.IDs, want), "Move gave the IDs %v, want %v", res.IDs, want)
	},
}, {
	name:      "dead_letters/dropped_queue_leaves_none",
	statement: "If a queue is dropped while its handler fails, no dead-letter queue is created.",
	run: func(t *ruleRun) {
		q := t.queue()
		dead := t.dropAtEnd(queue.DeadLetterName(q.Name()))
		q.send("m")
		err := q.Consume(t.ctx, func(ctx context.Context, _ queue.Message) error {
			return queue.Permanent(errors.Join(errors.New("failed"), t.c.Drop(ctx, q.Name())))
		}, queue.ConsumeOptions{Visibility: forever, Logger: slog.New(slog.DiscardHandler)})
		t.is(err, queue.ErrNoQueue, "Consume of a dropped queue")
		_, err = t.c.Queue(dead).Metrics(t.ctx)
		t.is(err, queue.ErrNoQueue, "Metrics of the dead-letter queue")
	},
}}

func (q *fixture) deadLetterQueue() *fixture { return q.t.named(queue.DeadLetterName(q.Name())) }

// deadLetterAll moves every message of the queue to its dead-letter queue, by failing
// each with reason.
func (q *fixture) deadLetterAll(opts queue.ConsumeOptions, reason string) {
	q.drain(opts, func(context.Context, queue.Message) error { return queue.Permanent(errors.New(reason)) })
}

func (t *ruleRun) failure(m queue.Message) queue.Failure {
	t.check(m.Failure != nil, "the dead letter %.30q has no failure record", m.Body)
	return *m.Failure
}

func (t *ruleRun) moveOne(d driver.Driver, from, to *fixture, m driver.Message) {
	req := driver.MoveRequest{Queue: from.Name(), Leases: leases(m), To: to.Name(), Messages: driverMessages(string(m.Body))}
	t.expectHeld("Move", true)(d.Move(t.ctx, req))
}
