package conformance

import (
	"fmt"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var readRules = []rule{{
	name:      "read/lease_is_never_cut_short",
	statement: "A message stays hidden for its whole visibility time, to the millisecond, and then comes back by itself.",
	run: func(t *ruleRun) {
		t.expectHiddenUntilDue(2, func(q *fixture, d time.Duration) {
			q.send("m")
			q.lease(1, d)
		})
	},
}, {
	name:      "read/delay_is_never_cut_short",
	statement: "A delayed message stays hidden for its whole delay, to the millisecond, and then appears by itself.",
	run: func(t *ruleRun) {
		t.expectHiddenUntilDue(1, func(q *fixture, d time.Duration) { q.put(delayed("m", d)) })
	},
}, {
	name:      "read/retry_delay_is_never_cut_short",
	statement: "SetVisibility hides a message for the whole time, counted from now, and it then comes back by itself.",
	run: func(t *ruleRun) {
		t.expectHiddenUntilDue(2, func(q *fixture, d time.Duration) { q.hide(d, q.sendAndRead("m")) })
	},
}, {
	name:      "read/hides_what_it_returns",
	statement: "No other Read, in any process, gets a message that is in flight.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a", "b")
		t.sameBodies("Read", q.take(1), []string{"a"})
		q.via(t.peer()).expectReads("b")
		q.expectNoneVisible()
		q.expectQueued("a", "b")
	},
}, {
	name:      "read/counts_deliveries",
	statement: "Each Read raises the read count by one, and nothing else does.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		t.expectReadCount(q.expectQueued("m")[0], 0)
		for n := 1; n <= 3; n++ {
			m := q.takeOne()
			t.expectReadCount(m, n)
			q.hide(forever, m)
			q.release(m)
			t.expectReadCount(q.expectQueued("m")[0], n)
		}
	},
}, {
	name:      "read/reports_the_end_of_the_lease",
	statement: "VisibleAt is the store's time plus the delay or visibility time, which is 30 s by default.",
	run: func(t *ruleRun) {
		const odd = forever + 567*tick
		q := t.queue()
		before := q.now()
		q.put(withPriority("a", queue.Normal), withPriority("b", queue.Normal), delayed("c", odd))
		a := q.lease(1, odd)[0]
		rest, err := q.Read(t.ctx, queue.ReadOptions{})
		t.ok(err, "Read")
		t.sameBodies("Read with no options", rest, []string{"b"})
		stored, after := q.expectQueued("a", "b", "c"), q.now()
		t.expectBetween("VisibleAt less the visibility time", a.VisibleAt.Add(-odd), before, after)
		t.expectBetween("VisibleAt less the default 30 s", rest[0].VisibleAt.Add(-30*time.Second), before, after)
		t.expectBetween("VisibleAt less the delay", stored[2].VisibleAt.Add(-odd), before, after)
		t.sameTime("VisibleAt in Peek", stored[0].VisibleAt, a.VisibleAt)
	},
}, {
	name:      "read/returns_after_restart",
	statement: "A message whose reader is gone comes back with its read count, with no janitor.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		first := q.lease(1, t.stretch(shortWait))[0]
		t.restart(q)
		again := q.awaitMessage()
		t.expectReadCount(again, 2)
		t.notReadBefore(again, first.VisibleAt)
	},
}, {
	name:      "read/max_is_a_ceiling",
	statement: "A Read claims as many visible messages as Max allows, and touches no others.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send(numbered("m", 40)...)
		var claimed int64
		for _, n := range []int{1, 7, 2, 25} {
			q.driverRead(n)
			claimed += int64(n)
			q.expectCounts(counts{Visible: 40 - claimed, InFlight: claimed, Total: 40})
		}
		q.expectReads("m35", "m36", "m37", "m38", "m39")
	},
}, {
	name:      "read/nothing_is_no_error",
	statement: "With nothing to read, Read gives an empty result and no error, after waiting as long as it was asked to.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.expectNoneVisible()
		q.put(delayed("later", forever))
		q.expectNoneVisible()
		start, wait := time.Now(), t.stretch(shortWait)
		msgs, err := q.Read(t.ctx, queue.ReadOptions{Wait: wait})
		t.ok(err, "a waiting Read")
		t.sameBodies("a waiting Read", msgs, nil)
		t.check(time.Since(start) >= wait, "Read gave up after %v of its %v", time.Since(start), wait)
	},
}, {
	name:      "read/finds_what_is_visible",
	statement: "With no other reader, a Read is never empty while a message is visible, whatever lies before it.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		first := q.sendAndRead("first")
		q.put(each(numbered("d", 300), func(b string) queue.Outgoing { return delayed(b, forever) })...)
		q.send(numbered("f", 300)...)
		q.take(300)
		q.expectNoneVisible()
		other.put(withPriority("lowest", queue.Lowest))
		q.expectReads("lowest")
		other.release(first)
		q.expectReads("first")
		other.put(delayed("due", t.stretch(shortWait/4)))
		q.waitUntil(q.now().Add(t.stretch(shortWait / 4)))
		q.expectReads("due")
	},
}, {
	name:      "read/wait_ends_with_one_message",
	statement: "A waiting Read returns as soon as it has one message, whichever client sent, released or delayed it.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.expectWakeUp("local", func() { q.send("local") })
		m := q.expectWakeUp("remote", func() { other.send("remote") })
		q.expectWakeUp("remote", func() { other.release(m) })
		q.expectWakeUp("delayed", func() { other.put(delayed("delayed", t.stretch(shortWait))) })
	},
}, {
	name:      "read/one_owner_at_a_time",
	statement: "Of many concurrent readers exactly one gets each message, and none gets an error.",
	run: func(t *ruleRun) {
		const messages = 120
		q := t.queue()
		q.send(numbered("m", messages)...)
		drivers := []driver.Driver{t.d, t.peerDriver()}
		var got deliverySet
		t.concurrently(6, func(i int) {
			t.eventually("every message to be read", func() bool {
				for {
					res, err := drivers[i%2].Read(t.ctx, driver.ReadRequest{Queue: q.Name(), Max: 1 + i, Visibility: forever})
					t.ok(err, "the driver's Read")
					if len(res.Messages) == 0 {
						return got.len() >= messages
					}
					for _, m := range res.Messages {
						got.addFirstDelivery(t, m.Body, m.ReadCount)
					}
				}
			})
		})
		q.expectCounts(counts{InFlight: messages, Total: messages})
	},
}, {
	name:      "read/traffic_loses_nothing",
	statement: "With senders and readers at work on a nearly empty queue, no call fails and each message is delivered once.",
	run: func(t *ruleRun) {
		const pairs, perSender = 8, 12
		q := t.queue()
		views := []*fixture{q, q.via(t.peer()), q.via(t.peer())}
		var got deliverySet
		t.concurrently(2*pairs, func(i int) {
			q := views[i%len(views)]
			if i < pairs {
				for _, body := range numbered(fmt.Sprint(i, "-"), perSender) {
					q.send(body)
				}
				return
			}
			t.eventually("every message to be read", func() bool {
				for msgs := q.read(3, forever); len(msgs) > 0; msgs = q.read(3, forever) {
					for _, m := range msgs {
						got.addFirstDelivery(t, m.Body, m.ReadCount)
					}
					q.remove(msgs...)
				}
				return got.len() >= pairs*perSender
			})
		})
		q.expectCounts(counts{Total: pairs * perSender})
	},
}}

// expectHiddenUntilDue hides a message in each of several queues, for durations that
// end at different fractions of a second, and waits for each to reappear. The whole
// duration must have passed by both the store's clock and this process's clock.
func (t *ruleRun) expectHiddenUntilDue(readCount int, hide func(*fixture, time.Duration)) {
	times := []time.Duration{333 * tick, 950 * tick, 1500 * tick}
	t.concurrently(len(times), func(i int) {
		q, d := t.queue(), t.stretch(times[i])
		before, start := q.now(), time.Now()
		hide(q, d)
		due := q.expectQueued("m")[0].VisibleAt
		t.expectBetween(fmt.Sprintf("VisibleAt less %v", d), due.Add(-d), before, q.now())
		m := q.awaitMessage()
		elapsed := time.Since(start)
		t.check(elapsed >= d-tick, "a message hidden for %v was read after %v", d, elapsed)
		t.notReadBefore(m, due)
		t.expectReadCount(m, readCount)
	})
}

// notReadBefore checks that m was read no earlier than due, by the store's clock. m
// must have been read with the visibility time forever.
func (t *ruleRun) notReadBefore(m queue.Message, due time.Time) {
	early := due.Sub(m.VisibleAt.Add(-forever))
	t.check(early <= tick, "a message was read %v before its VisibleAt, by the store's clock", early)
}

// expectWakeUp starts a waiting Read, calls cause, and checks that the Read returns
// the message with the given body.
func (q *fixture) expectWakeUp(body string, cause func()) queue.Message {
	var msgs []queue.Message
	done := q.t.spawn(func() {
		var err error
		msgs, err = q.Read(q.t.ctx, queue.ReadOptions{Max: 10, Visibility: forever, Wait: forever})
		q.t.ok(err, "a waiting Read")
	})
	q.t.sleep(pollInterval)
	cause()
	q.t.await("a waiting Read to return "+body, done)
	q.t.sameBodies("a waiting Read", msgs, []string{body})
	return msgs[0]
}
