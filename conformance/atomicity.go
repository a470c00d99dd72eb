package conformance

import (
	"errors"
	"slices"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// observedCalls is how many times a rule makes each call while another client looks on.
const observedCalls = 8

// atomicityRules look at a queue during the calls that change several things. A driver that
// makes two commits for one call ends in the right state, so only such a look shows its fault.
var atomicityRules = []rule{{
	name:      "atomicity/publish_arrives_everywhere_at_once",
	statement: "Nobody sees a part of a published batch, or sees it in one subscription while another lacks it.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		const batch = 5
		topic, subs := t.topic("", "", "")
		other := t.peer()
		// The queues are equally long at every instant, so no count is less than the one before it.
		var seen int64
		t.observeEach(observedCalls, func(int) { t.driverPublish(topic, make([]driver.Outgoing, batch)...) }, func() {
			for _, q := range subs {
				n := q.via(other).metrics().Length
				t.check(n%batch == 0, "a subscription had %d messages, though they were published %d at a time", n, batch)
				t.check(n >= seen, "one subscription had %d messages, and later another had only %d", seen, n)
				seen = n
			}
		})
		t.check(seen == observedCalls*batch, "%d of %d messages arrived", seen, observedCalls*batch)
	},
}, {
	name:      "atomicity/replacement_leaves_no_gap",
	statement: "While a Send or Publish replaces a message, the queue has the old one or the new one, never both or neither.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		other, latest := q.via(t.peer()), driver.Outgoing{Key: &driver.Key{Name: "k", Replace: true}}
		q.driverSend(latest)
		for _, replace := range q.storingCalls() {
			t.observeEach(observedCalls, func(int) { replace(latest) }, func() {
				n := other.metrics().Length
				t.check(n == 1, "the queue had %d messages while its only one was replaced", n)
			})
		}
	},
}, {
	name:      "atomicity/group_always_has_its_head",
	statement: "A call that adds a group's first message or removes its head advances the group in the same commit, so nobody sees it with no head or two.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		other, member := q.via(t.peer()), driver.Outgoing{Group: "g"}
		look := func() {
			m := other.metrics()
			t.check(m.Length-m.Blocked == min(m.Length, 1), "a group of %d messages had %d heads", m.Length, m.Length-m.Blocked)
		}
		removers := []leaseCall{q.deleter(), q.archiver()}
		if t.d.Features().Move {
			removers = append(removers, q.mover(t.queue(), driver.Outgoing{}))
		}
		for _, store := range q.storingCalls() {
			for _, remover := range removers {
				const length = 3
				t.observeEach(1, func(int) { store(slices.Repeat([]driver.Outgoing{member}, length)...) }, look)
				t.observeEach(length, func(int) { t.settleAll(remover, q.driverRead(1)...) }, look)
			}
		}
	},
}, {
	name:      "atomicity/note_comes_with_its_change",
	statement: "SetVisibility and Unread write a note in the commit that sets the visibility time, so nobody sees one without the other.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q, note := t.queue(), &driver.Note{Text: "failed"}
		calls := []leaseCall{q.hider(3*forever, note), q.unreader(3*forever, note)}
		q.send(numbered("m", len(calls)*observedCalls)...)
		msgs, other := q.driverRead(len(calls)*observedCalls), t.peerDriver()
		t.observeEach(len(msgs), func(i int) { t.settleAll(calls[i%len(calls)], msgs[i]) }, func() {
			res, err := other.Peek(t.ctx, driver.PeekRequest{Queue: q.Name(), Max: len(msgs)})
			t.ok(err, "the driver's Peek")
			for _, m := range res.Messages {
				noted, postponed := m.Note != nil, m.VisibleAt.After(res.Now.Add(2*forever))
				t.check(noted == postponed, "message %q had only a part of its change: the note %v, the new visibility time %v", m.Body, noted, postponed)
			}
		})
	},
}, {
	name:      "atomicity/long_call_is_one_commit",
	statement: "Nobody sees a part of a Publish, SetVisibility, Unread, Move, Archive or Delete of over 2,000 messages.",
	run: func(t *ruleRun) {
		// A driver that commits every 1,000 items still has a whole commit to make after its first.
		const n = 2 * overThousand
		q, other, features, out := t.queue(), t.peer(), t.d.Features(), driverMessages(numbered("m", n)...)
		expectWhole := func(method string, call func()) {
			t.observeEach(1, func(int) { call() }, func() {
				m := q.via(other).metrics()
				t.check(m.Length%n == 0 && m.InFlight%n == 0, "during one %s of %d messages, the queue had %d, of which %d were in flight", method, n, m.Length, m.InFlight)
			})
		}
		settle := func(s leaseCall, msgs []driver.Message) { expectWhole(s.method, func() { t.settleAll(s, msgs...) }) }
		q.driverSend(out...)
		msgs := q.driverRead(n)
		// The release is not observed, because the messages of one commit may come due at slightly different times.
		q.driverRelease(msgs...)
		settle(q.hider(forever, nil), msgs)
		settle(q.unreader(0, nil), msgs)
		if features.Move {
			to := t.queue()
			settle(q.mover(to, out...), q.driverRead(n))
			q = to
		}
		settle(q.archiver(), q.driverRead(n))
		if features.Topics {
			topic := q.ownTopic()
			expectWhole("Publish", func() { t.driverPublish(topic, out...) })
		} else {
			q.driverSend(out...)
		}
		settle(q.deleter(), q.driverRead(n))
	},
}, {
	name:      "atomicity/unsubscribe_spares_a_replacement",
	statement: "An Unsubscribe that races a Subscribe to another topic never removes the new subscription.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		q, other := t.queue(), t.peerDriver()
		old := q.ownTopic()
		for round := range 2 * observedCalls {
			next := uniqueName()
			t.race(round, func() {
				_, err := other.Unsubscribe(t.ctx, driver.UnsubscribeRequest{Topic: old, Queue: q.Name()})
				t.ok(err, "an Unsubscribe that raced a Subscribe")
			}, func() {
				_, err := t.d.Subscribe(t.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: next, Queue: q.Name()}, Replace: true})
				t.ok(err, "a Subscribe that raced an Unsubscribe")
			})
			t.expectSubscriptions(next, queue.Subscription{Topic: next, Queue: q.Name()})
			old = next
		}
	},
}, {
	name:      "atomicity/drop_spares_no_racing_write",
	statement: "A Send, swap or Subscribe that races a Drop leaves nothing for a new queue of the same name.",
	run: func(t *ruleRun) {
		q, other, features, topic := t.queue(), t.peerDriver(), t.d.Features(), uniqueName()
		send := func(req driver.SendRequest) func() error {
			req.Queue = q.Name()
			return func() error { return called("Send")(other.Send(t.ctx, req)).err }
		}
		writes := []func() error{send(driver.SendRequest{Messages: driverMessages("m")})}
		if features.Records {
			writes = append(writes, send(driver.SendRequest{Swap: &driver.Swap{Record: newRecord("r", "v", 1)}}))
		}
		if features.Keys {
			writes = append(writes, send(driver.SendRequest{HoldKeys: []driver.HeldKey{{Name: "k", Remaining: forever}}}))
		}
		if features.Topics {
			req := driver.SubscribeRequest{Subscription: driver.Subscription{Topic: topic, Queue: q.Name()}}
			writes = append(writes, func() error { return called("Subscribe")(other.Subscribe(t.ctx, req)).err })
		}
		for round := range 2 * len(writes) {
			t.race(round, q.drop, func() {
				if err := writes[round/2](); !errors.Is(err, driver.ErrNoQueue) {
					t.ok(err, "a call that raced a Drop")
				}
			})
			t.create(q.Name()).expectCounts(counts{})
			if features.Records {
				q.records().expect()
			}
			if features.Keys {
				q.expectKeys(10)
			}
			if features.Topics {
				t.expectSubscriptions(topic)
			}
		}
	},
}}

// storingCalls returns the driver's Send to the queue and, if it has topics, a Publish that reaches the queue.
func (q *fixture) storingCalls() []func(...driver.Outgoing) {
	calls := []func(...driver.Outgoing){func(out ...driver.Outgoing) { q.driverSend(out...) }}
	if q.t.d.Features().Topics {
		topic := q.ownTopic()
		calls = append(calls, func(out ...driver.Outgoing) { q.t.driverPublish(topic, out...) })
	}
	return calls
}
