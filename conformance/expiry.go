package conformance

import (
	"context"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

var expiryRules = []rule{{
	name:      "expiry/expired_goes_to_the_archive",
	statement: "An expired message is never delivered, and goes to the archive whole. Read goes on to those behind it, which expire only if asked to.",
	run: func(t *ruleRun) {
		q, expired := t.queue(), numbered("expired", 60)
		q.putExpired(expired...)
		full := fullMessage("expired")
		full.TTL = tick
		q.put(full, withTTL("in time", forever), delayed("no TTL", 0))
		q.waitUntil(q.now().Add(tick))
		if t.store.Reopens {
			t.restart(q)
		}
		msgs := q.via(t.peer()).expectReads("in time", "no TTL")
		t.sameTime("ExpiresAt", msgs[0].ExpiresAt, msgs[0].EnqueuedAt.Add(forever))
		t.check(msgs[1].ExpiresAt.IsZero(), "a message with no TTL expires at %v", msgs[1].ExpiresAt)
		t.sameContent("Peek of the archive", q.expectExpired(append(expired, string(full.Body))...)[len(expired)], full)
		_, err := q.Send(t.ctx, withTTL("m", -tick))
		t.is(err, queue.ErrInvalid, "Send with a negative TTL")
	},
}, {
	name:      "expiry/counts_from_when_first_due",
	statement: "A TTL starts when the message's delay ends, and a retry does not start it again.",
	run: func(t *ruleRun) {
		t.withGrowingTTL(func(q *fixture, ttl time.Duration) bool {
			id := q.put(queue.Outgoing{Body: []byte("m"), Delay: ttl + tick, TTL: ttl})[0]
			sent := q.get(id)
			t.sameTime("ExpiresAt", sent.ExpiresAt, sent.EnqueuedAt.Add(2*ttl+tick))
			q.waitUntil(sent.VisibleAt)
			msgs := q.read(1, forever)
			if len(msgs) == 0 {
				t.check(q.now().After(sent.ExpiresAt.Add(-tick)), "a message that was due and had not expired was not delivered")
				return false
			}
			q.waitUntil(sent.ExpiresAt)
			q.release(msgs...)
			q.expectNoneVisible()
			q.awaitArchived(id)
			return true
		})
	},
}, {
	name:      "expiry/default_covers_the_backlog",
	statement: "Settings.TTL applies to every message that has no TTL of its own, also those already there, from when each is first due.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.put(delayed("before", 0), withTTL("own", forever), delayed("not due", forever))
		q.configure(func(s *queue.Settings) { s.TTL = tick })
		q.send("after")
		q.waitUntil(q.now().Add(tick))
		other := q.via(t.peer())
		other.expectReads("own")
		q.expectExpired("before", "after")
		m := other.expectState(sent[2], queue.Delayed)
		t.sameTime("ExpiresAt", m.ExpiresAt, m.EnqueuedAt.Add(forever+tick))
	},
}, {
	name:      "expiry/spares_the_running",
	statement: "A running message is not interrupted by its deadline. One that waits for a retry is archived, with its last error.",
	needs:     canRecords | canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		running := q.sendAndRead("running")
		id := q.send("retrying")[0]
		q.failOnce()
		q.configure(func(s *queue.Settings) { s.TTL = tick })
		m := q.awaitArchived(id)
		t.check(strings.HasPrefix(m.LastError, "expired") && strings.HasSuffix(m.LastError, "boom"), "an expired message has the last error %q", m.LastError)
		t.expectReadCount(m, 1)
		q.expectState(running.ID, queue.Running)
		q.hide(forever, running)
		q.remove(running)
	},
}, {
	name:      "expiry/deadline_outlasts_reschedule_and_snooze",
	statement: "Reschedule and Snooze keep a message's deadline, whether it is the message's own or the queue's.",
	needs:     canRecords | canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		q.configure(func(s *queue.Settings) { s.TTL = forever })
		for _, out := range []queue.Outgoing{delayed("default", 0), withTTL("own", forever/2), {Body: []byte("delayed"), Delay: forever, TTL: tick}} {
			id := q.put(out)[0]
			want := q.get(id).ExpiresAt
			t.check(!want.IsZero(), "message %q has no deadline", out.Body)
			t.pause()
			q.expectRescheduled(1, time.Hour, id)
			t.sameTime("ExpiresAt after Reschedule", q.get(id).ExpiresAt, want)
			q.expectRescheduled(1, 0, id)
			m := q.handleOnce(func(context.Context, queue.Message) error { return queue.Snooze(time.Hour) })
			t.sameTime("ExpiresAt in the handler", m.ExpiresAt, want)
			t.sameTime("ExpiresAt after Snooze", q.get(id).ExpiresAt, want)
		}
	},
}, {
	name:      "expiry/waits_in_dead_letters",
	statement: "A dead letter keeps its deadline, which has no effect until it is redriven. Resend starts the TTL afresh.",
	run: func(t *ruleRun) {
		t.withGrowingTTL(func(q *fixture, ttl time.Duration) bool {
			dead := t.create(t.dropAtEnd(queue.DeadLetterName(q.Name())))
			sent := q.get(q.put(withTTL("m", ttl))[0])
			q.deadLetterAll(queue.ConsumeOptions{}, "no")
			if len(q.archived()) > 0 {
				return false
			}
			deadline := dead.expectQueued("m")[0].ExpiresAt
			t.expectBetween("a dead letter's ExpiresAt less its TTL", deadline.Add(tick-ttl), sent.EnqueuedAt, q.now())
			// A copy's deadline may be late by as long as the copying took.
			q.waitUntil(deadline.Add(ttl / 2))
			dead.release(dead.expectReads("m")...)
			before := q.now()
			_, err := q.Redrive(t.ctx, queue.RedriveOptions{})
			t.ok(err, "Redrive")
			// The upkeep may have archived the message already.
			found := append(q.queued(), q.archived()...)
			t.check(len(found) > 0, "Redrive brought no message back")
			back := found[0]
			t.expectSameDeadline("Redrive", back, deadline, q.now().Sub(before))
			q.waitUntil(back.ExpiresAt)
			q.expectNoneVisible()
			q.expectExpired("m")
			fresh := q.get(q.resend(back.ID)[0])
			t.sameTime("ExpiresAt after Resend", fresh.ExpiresAt, fresh.EnqueuedAt.Add(ttl))
			return true
		})
	},
}, {
	name:      "expiry/holds_in_a_transaction",
	statement: "A Read through With delivers no expired message, and a rollback loses none.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		q.putExpired("expired")
		q.send("live")
		for _, end := range []func(*txn){(*txn).rollback, (*txn).commit} {
			tx := t.begin()
			tx.on(q).expectReads("live")
			end(tx)
		}
		q.expectExpired("expired")
		q.expectQueued("live")
	},
}}

func withTTL(body string, ttl time.Duration) queue.Outgoing {
	return queue.Outgoing{Body: []byte(body), TTL: ttl}
}

// putExpired sends messages, and waits until they have expired.
func (q *fixture) putExpired(bodies ...string) {
	q.put(each(bodies, func(body string) queue.Outgoing { return withTTL(body, tick) })...)
	q.waitUntil(q.now().Add(tick))
}

// expectExpired checks that the archive gets these messages and no others, none of them ever
// delivered. It waits, because the upkeep may be archiving some of them.
func (q *fixture) expectExpired(want ...string) []queue.Message {
	q.t.eventually("expired messages to reach the archive", func() bool { return len(q.archived()) >= len(want) })
	msgs := q.expectArchived(want...)
	if q.t.d.Features().Notes {
		for _, m := range msgs {
			q.t.expectLastError(m, "expired")
			q.t.expectReadCount(m, 0)
		}
	}
	return msgs
}

// awaitArchived reads, which drives the upkeep, until a message is in the archive. No Read may find a message.
func (q *fixture) awaitArchived(id int64) queue.Message {
	q.t.eventually("an expired message to reach the archive", func() bool {
		q.expectNoneVisible()
		return q.has(id, true)
	})
	return q.get(id)
}

// withGrowingTTL runs try on a new queue, with ever longer TTLs, until it reports that its message
// was read in time.
func (t *ruleRun) withGrowingTTL(try func(q *fixture, ttl time.Duration) (inTime bool)) {
	for ttl := t.stretch(shortWait); !try(t.queue(), ttl); ttl *= 2 {
		t.check(ttl < t.limit(), "a message with a TTL of %v expired before it could be read", ttl)
	}
}

// expectSameDeadline checks the deadline of a copy, which may be off by as long as the copying took.
func (t *ruleRun) expectSameDeadline(what string, m queue.Message, want time.Time, took time.Duration) {
	t.check(m.ExpiresAt.Sub(want).Abs() <= took+2*tick, "after %s, message %.30q expires at %v, want %v", what, m.Body, m.ExpiresAt, want)
}
