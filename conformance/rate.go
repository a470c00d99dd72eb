package conformance

import (
	"time"

	"github.com/oneq-go/queue"
)

var rateRules = []rule{{
	name:      "rate/holds_across_clients",
	statement: "All clients together get exactly the rate's count in one period, also after a restart. The other messages lose no attempt.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		const allowed, sent = 20, 40
		q := t.queue()
		q.limitRate(allowed, forever)
		q.send(numbered("m", sent)...)
		clients := []*fixture{q, q.via(t.peer()), q.via(t.peer())}
		var got deliverySet
		readAll := func(reader *fixture) {
			for msgs := reader.read(3, forever); len(msgs) > 0; msgs = reader.read(3, forever) {
				for _, m := range msgs {
					got.addFirstDelivery(t, m.Body, m.ReadCount)
				}
			}
		}
		t.concurrently(2*len(clients), func(i int) { readAll(clients[i/2]) })
		if t.store.Reopens {
			t.restart(q)
		}
		readAll(q)
		t.check(got.len() == allowed, "%d messages were delivered under a rate of %d", got.len(), allowed)
		q.limitRate(0, 0)
		readAll(q)
		t.check(got.len() == sent, "%d of %d messages were delivered once the rate was lifted", got.len(), sent)
	},
}, {
	name:      "rate/is_spent_by_deliveries_only",
	statement: "An empty Read and an expired message spend none of the rate, and a second delivery of a message spends it like the first.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		q.limitRate(3, forever)
		for range 4 {
			q.expectNoneVisible()
		}
		q.putExpired("x", "y", "z")
		q.send("a")
		q.release(q.expectReads("a")...)
		q.send("b", "c")
		q.via(t.peer()).expectReads("a", "b")
		t.expectReadCount(q.expectQueued("a", "b", "c")[2], 0)
	},
}, {
	name:      "rate/frees_up_as_time_passes",
	statement: "Under a rate, waiting Reads get every message in the end, and never more than the count in one period.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		const count, periods = 3, 4
		q, per := t.queue(), t.stretch(shortWait/2)
		q.limitRate(count, per)
		q.send(numbered("m", count*periods)...)
		clients, start := []*fixture{q, q.via(t.peer())}, q.now()
		t.await("the waiting Reads to get every message", t.spawn(func() {
			for got, turn := 0, 0; got < count*periods; turn++ {
				msgs, err := clients[turn%2].Read(t.ctx, queue.ReadOptions{Max: 2, Visibility: forever, Wait: forever})
				t.ok(err, "a waiting Read")
				got += len(msgs)
				elapsed := q.now().Sub(start)
				t.check(got <= count*int(1+(elapsed+tick)/per), "%d messages were delivered in %v under a rate of %d in %v", got, elapsed, count, per)
			}
		}))
	},
}, {
	name:      "rate/holds_in_a_transaction",
	statement: "A Read through With obeys and spends the rate, and its open transaction keeps no other reader from the rest.",
	needs:     canRecords | canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		q.limitRate(3, forever)
		q.send("a", "b", "c", "d", "e")
		tx := t.begin()
		tx.on(q).takeOne()
		if t.store.SingleWriter {
			tx.on(q).expectReads("b", "c")
		} else {
			q.via(t.peer()).takeOne()
			// Under REPEATABLE READ, the first transaction's snapshot now conflicts with the peer's Read.
			second := t.begin()
			second.on(q).expectReads("c")
			second.commit()
		}
		tx.commit()
		q.expectNoneVisible()
		q.limitRate(0, 0)
		t.expectReadCount(q.expectReads("d", "e")[0], 1)
	},
}}

func (q *fixture) limitRate(count int, per time.Duration) {
	q.configure(func(s *queue.Settings) { s.Rate = queue.Rate{Count: count, Per: per} })
}
