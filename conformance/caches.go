package conformance

import (
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// cacheRules have one client change what another may remember.
var cacheRules = []rule{{
	name:      "caches/new_queue_is_noticed_by_any_call",
	statement: "After another client drops a queue and makes it again, the very next call refuses the old leases, and Peek gives new ones.",
	needs:     canShare,
	run: func(t *ruleRun) {
		q, to, other := t.queue(), t.queue(), t.peerDriver()
		// Each queue's message is its first and was read once, so the leases differ at most in their tokens.
		fill := func() []driver.Message {
			q.send(uniqueName())
			return q.driverRead(1)
		}
		methods := []string{"Delete", "Archive", "Unread", "SetVisibility"}
		if t.d.Features().Move {
			methods = append(methods, "Move")
		}
		msgs := fill()
		remake := func() (old []driver.Message) {
			t.check(q.contend(other, "SetVisibility", msgs, to)[0], "another client refused a lease that holds")
			q.drop()
			t.create(q.Name())
			old, msgs = msgs, fill()
			return old
		}
		for _, method := range methods {
			t.check(!q.contend(other, method, remake(), to)[0], "%s accepted a lease of a queue that another client had dropped and made again", method)
		}
		remake()
		res, err := other.Peek(t.ctx, driver.PeekRequest{Queue: q.Name(), Max: 1})
		t.ok(err, "the driver's Peek")
		t.check(slices.Equal(leases(res.Messages...), leases(msgs...)), "in a queue that another client made again, Peek gave the leases %v, want %v", leases(res.Messages...), leases(msgs...))
	},
}, {
	name:      "caches/listings_show_other_clients",
	statement: "List, Subscriptions and a listing of records without MaxAge show another client's change at once.",
	needs:     canShare,
	run: func(t *ruleRun) {
		other, features, name, topic := t.peerDriver(), t.d.Features(), t.name(), uniqueName()
		expectListed := func(want bool) {
			res, err := other.List(t.ctx, driver.ListRequest{})
			t.ok(err, "the driver's List")
			got := slices.ContainsFunc(res.Queues, func(i driver.QueueInfo) bool { return i.Name == name })
			t.check(got == want, "List has another client's queue: %v, want %v", got, want)
		}
		expectSubscribed := func(want bool) {
			for _, asked := range []string{topic, ""} {
				res, err := other.Subscriptions(t.ctx, driver.SubscriptionsRequest{Topic: asked})
				t.ok(err, "the driver's Subscriptions")
				got := slices.Contains(res.Subscriptions, driver.Subscription{Topic: topic, Queue: name})
				t.check(got == want, "Subscriptions has another client's subscription: %v, want %v", got, want)
			}
		}
		expectListed(false)
		q := t.create(name)
		expectListed(true)
		if features.Topics {
			expectSubscribed(false)
			t.ok(called("Subscribe")(t.d.Subscribe(t.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: topic, Queue: name}})).err, "the driver's Subscribe")
			expectSubscribed(true)
			t.ok(t.c.Unsubscribe(t.ctx, topic, name), "Unsubscribe")
			expectSubscribed(false)
		}
		if features.Records {
			r := q.records().via(other)
			for old, req := range []driver.PeekRequest{{Name: "r"}, {}, {Name: "r"}} {
				r.list(driver.PeekRequest{MaxAge: forever})
				rec := newRecord("r", "v", int64(old+1))
				q.records().expectSwap(true, rec, int64(old))
				t.sameRecords("a listing without MaxAge, after another client's swap,", r.list(req).Records, rec)
			}
		}
		q.drop()
		expectListed(false)
	},
}, {
	name:      "caches/use_keeps_no_listing_young",
	statement: "A listing with MaxAge has another client's change once that is so old, however often this client lists or swaps meanwhile.",
	needs:     canRecords | canShare,
	run: func(t *ruleRun) {
		r, maxAge := t.queue().records(), t.stretch(shortWait)
		other, theirs := r.via(t.peerDriver()), newRecord("theirs", "v", 1)
		r.list(driver.PeekRequest{MaxAge: maxAge})
		other.expectSwap(true, theirs, 0)
		changed := time.Now()
		for version := int64(0); ; version++ {
			due := time.Since(changed) > maxAge+tick
			r.expectSwap(true, newRecord("own", "v", version+1), version)
			if got := r.list(driver.PeekRequest{MaxAge: maxAge}).Records; due {
				t.sameRecords("a listing with MaxAge, in steady use since another's swap,", got, theirs, newRecord("own", "v", version+1))
				return
			}
			t.sleep(pollInterval)
		}
	},
}}
