package conformance

import (
	"slices"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var moveRules = []rule{{
	name:      "moving/peek_gives_a_lease",
	statement: "Delete accepts the lease that Peek gives, even for a message that was never read, until the message is read.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(append(plain("in flight", "overtaken", "visible"), delayed("delayed", forever))...)
		held := q.driverRead(1)[0]
		peeked := q.driverPeek()
		t.check(len(peeked) == 4, "Peek gave %d of 4 messages", len(peeked))
		t.check(peeked[0].Lease == held.Lease, "Read gave the lease %+v, and Peek %+v", held.Lease, peeked[0].Lease)
		q.takeOne()
		t.expectHeld("Delete with Peek's leases", true, false, true, true)(t.d.Delete(t.ctx, q.settleRequest(peeked...)))
		q.expectQueued("overtaken")
		q.expectNoneVisible()
	},
}, {
	name:      "moving/move_takes_peeks_lease",
	statement: "The driver's Move accepts the lease that Peek gives, even for a message that was never read.",
	needs:     canMove,
	run: func(t *ruleRun) {
		from, to := t.queue(), t.queue()
		from.put(delayed("a", 0), delayed("b", forever))
		for _, m := range from.driverPeek() {
			t.moveOne(t.d, from, to, m)
		}
		from.expectQueued()
		to.expectReads("a", "b")
	},
}, {
	name:      "moving/peek_gives_the_time",
	statement: "Peek gives the store's clock, from which a remaining delay can be worked out.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(delayed("m", forever))
		before := q.now()
		res, err := t.d.Peek(t.ctx, driver.PeekRequest{Queue: q.Name(), Max: 1})
		t.ok(err, "the driver's Peek")
		t.expectBetween("Peek's Now", res.Now, before, q.now())
	},
}, {
	name:      "moving/carries_the_backlog",
	statement: "A move to another store carries content, order, delays, failure records and the subscription, and leaves what is in flight.",
	setup:     twoStores,
	run: func(t *ruleRun) {
		q := t.queue()
		target, _ := t.connect(t.second)
		_, err := target.Queue(q.Name()).Metrics(t.ctx)
		t.check(err != nil, "Harness.NewStore gave the same store twice")
		t.is(err, queue.ErrNoQueue, "Metrics in the second store")
		q.send("failed")
		q.deadLetterAll(queue.ConsumeOptions{}, "no")
		q.sendAndRead("in flight")
		out := []queue.Outgoing{fullMessage("a"), fullMessage("b"), {Body: []byte("c")}, delayed("later", forever)}
		q.put(out...)
		sub := queue.Subscription{Topic: uniqueName(), Queue: q.Name(), Selector: "n > 1", ClientID: "client"}
		if t.d.Features().Topics {
			t.subscribe(sub)
		}
		for range 2 {
			_, err := t.c.Move(t.ctx, target, queue.MoveOptions{Queues: []string{q.Name(), q.deadLetterQueue().Name()}})
			t.ok(err, "Move")
		}
		q.expectQueued("in flight")
		moved := q.via(target)
		moved.expectCounts(counts{Visible: 3, Delayed: 1, Total: 4})
		t.sameContents("Read after a move", moved.take(3), out[:3])
		t.failure(q.deadLetterQueue().via(target).expectQueued("failed")[0])
		if t.d.Features().Topics {
			subs, err := target.Subscriptions(t.ctx, sub.Topic)
			t.ok(err, "Subscriptions")
			t.check(slices.Equal(subs, []queue.Subscription{sub}), "the subscription %+v arrived as %+v", sub, subs)
		}
	},
}, {
	name:      "moving/onto_itself_is_refused",
	statement: "A move to the same store, through whichever client, is refused and changes nothing.",
	run: func(t *ruleRun) {
		q, other := t.populatedQueue(), t.peer()
		q.unchangedBy("a move onto itself", func() {
			_, err := t.c.Move(t.ctx, other, queue.MoveOptions{Queues: []string{q.Name()}})
			t.is(err, queue.ErrInvalid, "a move onto itself")
		})
	},
}}
