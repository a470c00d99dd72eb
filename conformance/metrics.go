package conformance

import (
	"time"

	"github.com/oneq-go/queue"
)

var metricsRules = []rule{{
	name:      "metrics/counts_each_state",
	statement: "Each message counts once: as visible, as delayed if hidden and never read, or as in flight if hidden and read before.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.expectCounts(counts{})
		q.put(append(plain("a", "b", "c", "d"), delayed("e", forever), withPriority("f", queue.Lowest))...)
		q.expectCounts(counts{Visible: 5, Delayed: 1, Total: 6})
		msgs := q.take(3)
		q.expectCounts(counts{Visible: 2, Delayed: 1, InFlight: 3, Total: 6})
		q.release(msgs[0])
		q.hide(2*forever, msgs[1])
		q.via(t.peer()).expectCounts(counts{Visible: 3, Delayed: 1, InFlight: 2, Total: 6})
	},
}, {
	name:      "metrics/follows_the_clock",
	statement: "A message counts as visible once its delay or lease is over, with no Read to notice it.",
	run: func(t *ruleRun) {
		q, d := t.queue(), t.stretch(shortWait/4)
		q.send("leased")
		q.lease(1, d)
		q.put(delayed("delayed", d))
		q.waitUntil(q.now().Add(d))
		q.expectCounts(counts{Visible: 2, Total: 2})
	},
}, {
	name:      "metrics/total_counts_every_send",
	statement: "Total is the number of messages ever sent to this queue, whatever became of them.",
	run: func(t *ruleRun) {
		q, unrelated := t.queue(), t.queue()
		other := q.via(t.peer())
		q.send("a")
		q.expectCounts(counts{Visible: 1, Total: 1})
		unrelated.send("x", "y")
		other.send(numbered("m", 5)...)
		q.send("b", "c", "d")
		msgs := q.take(9)
		q.archive(msgs[0])
		q.remove(msgs[1:]...)
		q.prune(0)
		q.expectCounts(counts{Total: 9})
		if t.store.Reopens {
			t.restart(q)
		}
		q.send("e")
		q.expectCounts(counts{Visible: 1, Total: 10})
	},
}, {
	name:      "metrics/ages_span_the_queue",
	statement: "OldestAge and NewestAge go by the enqueue times of the queued messages, and are absent when there are none.",
	run: func(t *ruleRun) {
		q := t.queue()
		noAges := func() {
			m := q.metrics()
			t.check(m.OldestAge == nil && m.NewestAge == nil && m.OldestVisibleAge == 0, "an empty queue has ages: %+v", m)
		}
		noAges()
		for _, out := range []queue.Outgoing{withPriority("archived", queue.High), withPriority("in flight", queue.Normal), withPriority("visible", queue.Low), delayed("delayed", forever)} {
			q.put(out)
			t.sleep(10 * tick)
		}
		q.archive(q.take(2)[0])
		stored := q.expectQueued("in flight", "visible", "delayed")
		q.expectAges(stored[0], stored[2])
		q.purge()
		noAges()
	},
}, {
	name:      "metrics/oldest_visible_age_ignores_hidden_time",
	statement: "OldestVisibleAge is the longest that any message has been ready, and zero if none is.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(delayed("delayed", forever))
		t.sleep(10 * tick)
		m := q.expectCounts(counts{Delayed: 1, Total: 1})
		t.check(m.OldestVisibleAge == 0, "OldestVisibleAge is %v with only a delayed message", m.OldestVisibleAge)
		q.put(withPriority("returned", queue.Low))
		held := q.takeOne()
		t.sleep(10 * tick)
		q.release(held)
		t.sleep(10 * tick)
		q.put(withPriority("urgent", queue.High))
		m = q.metrics()
		t.sameTime("ScrapedAt less OldestVisibleAge", m.ScrapedAt.Add(-m.OldestVisibleAge), q.expectQueued("delayed", "returned", "urgent")[1].VisibleAt)
	},
}, {
	name:      "metrics/scraped_at_is_the_present",
	statement: "ScrapedAt is the store's clock, which runs in real time and is read in the right time zone.",
	run: func(t *ruleRun) {
		q, d := t.queue(), 30*tick
		start, first := time.Now(), q.now()
		t.sleep(d)
		second := q.now()
		t.expectBetween("the second ScrapedAt", second, first.Add(d), first.Add(time.Since(start)))
		t.check(time.Since(second).Abs() < 10*time.Minute, "ScrapedAt is %v when this machine's time is %v", second, time.Now())
	},
}, {
	name:      "metrics/is_one_instant",
	statement: "While messages pass from one state to another, Metrics counts each of them once.",
	run: func(t *ruleRun) {
		const n = 10
		q := t.queue()
		other := q.via(t.peer())
		q.send(numbered("m", n)...)
		t.observe(func() {
			for range 10 {
				q.release(q.take(n / 2)...)
			}
		}, func() {
			m := other.metrics()
			t.check(m.Length == n && m.Delayed == 0, "Metrics of %d messages, none delayed, gave %+v", n, m)
		})
	},
}}

// expectAges checks that OldestAge and NewestAge are the ages of these two messages.
func (q *fixture) expectAges(oldest, newest queue.Message) {
	m := q.metrics()
	q.t.check(m.OldestAge != nil && m.NewestAge != nil, "a queue with messages has no ages: %+v", m)
	q.t.sameTime("ScrapedAt less OldestAge", m.ScrapedAt.Add(-*m.OldestAge), oldest.EnqueuedAt)
	q.t.sameTime("ScrapedAt less NewestAge", m.ScrapedAt.Add(-*m.NewestAge), newest.EnqueuedAt)
}
