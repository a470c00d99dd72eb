package conformance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var topicRules = []rule{{
	name:      "topics/publish_reaches_every_subscription",
	statement: "Each subscription of the topic, and no other, gets a published message with its content and delay.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "", "")
		bystander := t.subscribe(queue.Subscription{Topic: topic + "_", Queue: t.name()})
		out := []queue.Outgoing{fullMessage("a"), {}, {Body: []byte(`{"b":1, "a":2}`), Priority: queue.Low}, delayed("later", forever)}
		before := bystander.now()
		t.publish(topic, out...)
		for _, q := range subs {
			q.expectCounts(counts{Visible: 3, Delayed: 1, Total: 4})
			stored := q.queued()
			t.sameContents("Peek of a subscription", stored, out)
			t.expectBetween("VisibleAt less the delay", stored[3].VisibleAt.Add(-forever), before, q.now())
			t.sameContents("Read of a subscription", q.take(3), out[:3])
		}
		bystander.expectCounts(counts{})
	},
}, {
	name:      "topics/no_subscriber_stores_nothing",
	statement: "A Publish with no subscriber succeeds and stores nothing, not even in a queue of the topic's name.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		sameName := t.queue()
		topic := sameName.Name()
		t.publish(topic, plain("before")...)
		q := t.subscribe(queue.Subscription{Topic: topic, Queue: t.name()})
		t.publish(topic, plain("after")...)
		q.expectReads("after")
		sameName.expectCounts(counts{})
		sameName.drop()
		t.publish(topic, plain("still")...)
		q.expectReads("still")
	},
}, {
	name:      "topics/selectors_pick_their_shares",
	statement: "A subscription gets exactly the messages for which its selector is true, in order.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("n > 9", "colour = 'red'", "colour = 'Red'", "NOT (n > 9)", "colour IS NULL OR colour LIKE 'R_d'", "FALSE")
		with := func(body string, h map[string]string) queue.Outgoing {
			return queue.Outgoing{Body: []byte(body), Headers: h}
		}
		t.publish(topic,
			with("a", map[string]string{"n": "10", "colour": "red"}),
			with("b", map[string]string{"n": "9", "colour": "Red"}),
			with("c", nil),
			with("d", map[string]string{"n": "100", "colour": "red "}),
			with("e", map[string]string{"colour": "blue"}))
		for i, want := range [][]string{{"a", "d"}, {"a"}, {"b"}, {"b"}, {"b", "c"}, nil} {
			subs[i].expectCounts(counts{Visible: int64(len(want)), Total: int64(len(want))})
			subs[i].expectReads(want...)
		}
	},
}, {
	name:      "topics/publish_names_its_queues",
	statement: "The driver's Publish names each queue that got a message once, and no others. A replacement or a hidden message counts, and a duplicate does not.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "FALSE")
		req := publishToAll(topic, "m")
		req.Select = func(selector string) []int { return map[string][]int{"": {0}}[selector] }
		res, err := t.d.Publish(t.ctx, req)
		t.ok(err, "the driver's Publish")
		t.check(slices.Equal(res.Queues, []string{subs[0].Name()}), "Publish named %q, want only %q", res.Queues, subs[0].Name())
		subs[0].expectReads("m")
		subs[0].expectWakeUp("woken", func() { t.publish(topic, plain("woken")...) })

		expectNamed := func(what string, want []*fixture, out ...driver.Outgoing) {
			got := slices.Sorted(slices.Values(t.driverPublish(topic, out...).Queues))
			names := slices.Sorted(slices.Values(each(want, func(q *fixture) string { return q.Name() })))
			t.check(slices.Equal(got, names), "Publish of %s named %q, want %q", what, got, names)
		}
		expectNamed("two delayed messages", subs, driver.Outgoing{Delay: forever}, driver.Outgoing{Delay: forever})
		if t.d.Features().Groups {
			expectNamed("a head", subs, driver.Outgoing{Group: "a"})
			expectNamed("a follower", subs, driver.Outgoing{Group: "a"})
		}
		if t.d.Features().Keys {
			once, latest := driver.Outgoing{Key: &driver.Key{Name: "k"}}, driver.Outgoing{Key: &driver.Key{Name: "r", Replace: true}}
			subs[0].driverSend(once)
			expectNamed("a message that is a duplicate in one queue", subs[1:], once)
			expectNamed("a duplicate", nil, once)
			expectNamed("a new message between duplicates", subs, once, latest, once)
			expectNamed("a replacement", subs, latest)
		}
	},
}, {
	name:      "topics/copies_are_independent",
	statement: "Each subscription's copy has its own lease, read count and fate.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "", "", "", "")
		t.publish(topic, fullMessage("m"))
		deleted, archived, kept := subs[0].takeOne(), subs[1].takeOne(), subs[2].takeOne()
		t.expectReadCount(kept, 1)
		subs[2].expectStale(deleted.Receipt, "of another subscription's copy")
		t.expectHeld("Delete with the lease of another subscription's copy", false)(t.d.Delete(t.ctx, subs[4].settleRequest(subs[3].driverPeek()...)))
		overwrite(deleted.Body, deleted.Headers)
		subs[0].remove(deleted)
		subs[1].archive(archived)
		subs[3].purge()
		subs[4].drop()
		subs[2].release(kept)
		last := subs[2].takeOne()
		t.sameContent("Read of the last copy", last, fullMessage("m"))
		subs[2].remove(last)
		t.sameContents("Peek of an archived copy", subs[1].archived(), []queue.Outgoing{fullMessage("m")})
	},
}, {
	name:      "topics/queue_is_ordinary",
	statement: "Messages sent and published to a subscription's queue share its IDs, its order and its total.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		q, topic := t.queue(), uniqueName()
		q.send("a")
		t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()})
		sibling := t.subscribe(queue.Subscription{Topic: topic, Queue: t.name()})
		t.publish(topic, plain("b", "c")...)
		q.send("d")
		t.publish(topic, plain("e")...)
		q.send("f")
		q.expectCounts(counts{Visible: 6, Total: 6})
		t.expectIncreasing("Read of sent and published messages", ids(q.expectReads("a", "b", "c", "d", "e", "f"))...)
		sibling.expectReads("b", "c", "e")
	},
}, {
	name:      "topics/subscriptions_are_stored_exactly",
	statement: "Subscriptions lists each subscription as it was given, also after a restart, and it goes on gathering messages.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic := uniqueName() + strings.Repeat("x", maxName-len(uniqueName()))
		want := []queue.Subscription{
			{Topic: topic, Queue: t.name()},
			{Topic: topic, Queue: t.name(), Selector: "a IS NULL OR a = '" + strings.Repeat("😀", 255-20) + "' ", ClientID: strings.Repeat("😀", 255)},
			{Topic: topic, Queue: t.name(), Selector: ` a = 'it''s \' OR TRUE`, ClientID: `O'Neil "\ %_ `},
			{Topic: topic, Queue: t.name(), ClientID: `O'Neil "\ %_ `},
		}
		subs := each(want, func(s queue.Subscription) *fixture { return t.subscribe(s) })
		t.topic("")
		if t.store.Reopens {
			t.restart(subs...)
		}
		t.expectSubscriptions(topic, want...)
		all, err := t.c.Subscriptions(t.ctx, "")
		t.ok(err, "Subscriptions of all topics")
		t.publish(topic, plain("m")...)
		for i, q := range subs {
			t.check(slices.Contains(all, want[i]), "Subscriptions of all topics lacks %+v", want[i])
			q.expectReads("m")
		}
	},
}, {
	name:      "topics/subscribing_again_discards_nothing",
	statement: "Subscribing again resumes. With other settings it is an error unless asked to replace, and the backlog stays either way.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		first := queue.Subscription{Topic: uniqueName(), Queue: t.name(), Selector: "a IS NULL"}
		q := t.subscribe(first)
		t.publish(first.Topic, plain("backlog")...)
		t.subscribe(first)
		second := queue.Subscription{Topic: uniqueName(), Queue: first.Queue, Selector: first.Selector}
		for _, changed := range []queue.Subscription{second, {Topic: first.Topic, Queue: first.Queue, Selector: "A IS NULL"}} {
			_, err := t.c.Subscribe(t.ctx, changed)
			t.check(err != nil, "Subscribe with %+v succeeded on a queue that has %+v", changed, first)
			t.expectSubscriptions(first.Topic, first)
		}
		t.subscribe(second, queue.Replace())
		t.expectSubscriptions(first.Topic)
		t.expectSubscriptions(second.Topic, second)
		t.publish(first.Topic, plain("old topic")...)
		t.publish(second.Topic, plain("new topic")...)
		q.expectReads("backlog", "new topic")
	},
}, {
	name:      "topics/concurrent_subscribes_agree",
	statement: "When many clients subscribe one queue at once, one subscription wins and all are told which.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		q, topic := t.queue(), uniqueName()
		drivers := []driver.Driver{t.d, t.peerDriver()}
		var got [6]driver.Subscription
		t.concurrently(len(got), func(i int) {
			sub := driver.Subscription{Topic: topic, Queue: q.Name(), ClientID: fmt.Sprint(i)}
			res, err := drivers[i%2].Subscribe(t.ctx, driver.SubscribeRequest{Subscription: sub})
			t.ok(err, "a concurrent Subscribe")
			got[i] = res.Subscription
		})
		t.check(len(slices.Compact(slices.Clone(got[:]))) == 1, "concurrent Subscribes were told %+v", got)
		t.expectSubscriptions(topic, queue.Subscription{Topic: topic, Queue: q.Name(), ClientID: got[0].ClientID})
	},
}, {
	name:      "topics/bad_subscription_is_refused",
	statement: "A bad selector or topic name is refused at Subscribe, which then creates nothing.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, name := uniqueName(), t.name()
		for _, sub := range []queue.Subscription{
			{Topic: topic, Queue: name, Selector: "a = "},
			{Topic: topic, Queue: name, Selector: "a = '" + strings.Repeat("x", 250) + "'"},
			{Topic: strings.ToUpper(topic), Queue: name},
		} {
			_, err := t.c.Subscribe(t.ctx, sub)
			t.check(isRefusal(err), "Subscribe with %+v gave the error %v, want a refusal", sub, err)
		}
		_, found := t.listed(name)
		t.check(!found, "a Subscribe that was refused created its queue")
	},
}, {
	name:      "topics/unsubscribe_keeps_the_backlog",
	statement: "Unsubscribe stops new messages, leaves the backlog readable, and touches no other subscription.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "")
		t.publish(topic, plain("backlog")...)
		t.ok(t.c.Unsubscribe(t.ctx, topic, subs[0].Name()), "Unsubscribe")
		t.ok(t.c.Unsubscribe(t.ctx, topic, subs[0].Name()), "a second Unsubscribe")
		t.ok(t.c.Unsubscribe(t.ctx, uniqueName(), subs[1].Name()), "Unsubscribe from another topic")
		t.publish(topic, plain("new")...)
		subs[1].remove(subs[1].expectReads("backlog", "new")...)
		subs[0].expectReads("backlog")
		t.expectSubscriptions(topic, queue.Subscription{Topic: topic, Queue: subs[1].Name()})
	},
}, {
	name:      "topics/drop_unsubscribes_and_purge_does_not",
	statement: "Drop removes a queue's subscription, and Purge leaves it.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "")
		t.publish(topic, plain("old")...)
		subs[0].drop()
		subs[1].purge()
		t.create(subs[0].Name())
		t.publish(topic, plain("new")...)
		subs[0].expectQueued()
		subs[1].expectReads("new")
		t.expectSubscriptions(topic, queue.Subscription{Topic: topic, Queue: subs[1].Name()})
	},
}, {
	name:      "topics/changes_are_seen_everywhere",
	statement: "A Publish sees every Subscribe, Unsubscribe and Drop that returned before it, in any process.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("")
		other := t.peer()
		publish := func(body string) { t.ok(other.Publish(t.ctx, topic, plain(body)...), "Publish in another client") }
		publish("a")
		q := t.subscribe(queue.Subscription{Topic: topic, Queue: t.name()})
		publish("b")
		subs[0].drop()
		publish("c")
		t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name(), Selector: "FALSE"}, queue.Replace())
		publish("d")
		t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()}, queue.Replace())
		publish("e")
		t.ok(t.c.Unsubscribe(t.ctx, topic, q.Name()), "Unsubscribe")
		publish("f")
		q.expectReads("b", "c", "e")
	},
}, {
	name:      "topics/publish_is_all_or_none",
	statement: "A Publish that is cut off reaches every subscription or none.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "", "")
		t.interrupt(func(ctx context.Context) {
			// The Publish may succeed or fail, as long as all the queues get the same messages.
			_, _ = t.d.Publish(ctx, publishToAll(topic, numbered(uniqueName(), 5)...))
		})
		// The store may still be finishing a call that its client gave up on.
		t.eventually("all subscriptions to have the same whole batches", func() bool {
			got := each(subs, func(q *fixture) string { return strings.Join(slices.Sorted(slices.Values(bodies(q.queued()))), " ") })
			return len(slices.Compact(got)) == 1 && subs[0].metrics().Length%5 == 0
		})
	},
}, {
	name:      "topics/publish_outlasts_churn",
	statement: "While other subscriptions come and go, no Publish fails and a lasting subscription gets each message once.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("")
		publishers := []*queue.Client{t.peer(), t.c}
		var want []string
		t.observe(func() {
			for range 4 {
				t.subscribe(queue.Subscription{Topic: topic, Queue: t.name()}).drop()
			}
		}, func() {
			pair := numbered(fmt.Sprint(len(want), "-"), len(publishers))
			t.concurrently(len(pair), func(i int) { t.ok(publishers[i].Publish(t.ctx, topic, plain(pair[i])...), "Publish") })
			want = append(want, pair...)
		})
		subs[0].expectQueuedInAnyOrder(want...)
	},
}}

func (t *ruleRun) subscribe(sub queue.Subscription, opts ...queue.SubscribeOption) *fixture {
	q, err := t.c.Subscribe(t.ctx, sub, opts...)
	t.ok(err, "Subscribe")
	return &fixture{q, t}
}

// topic returns a new topic with a subscription for each selector.
func (t *ruleRun) topic(selectors ...string) (string, []*fixture) {
	topic := uniqueName()
	return topic, each(selectors, func(s string) *fixture {
		return t.subscribe(queue.Subscription{Topic: topic, Queue: t.name(), Selector: s})
	})
}

func (t *ruleRun) publish(topic string, out ...queue.Outgoing) {
	t.ok(t.c.Publish(t.ctx, topic, out...), "Publish")
}

func (t *ruleRun) expectSubscriptions(topic string, want ...queue.Subscription) {
	got, err := t.c.Subscriptions(t.ctx, topic)
	t.ok(err, "Subscriptions")
	sorted := func(subs []queue.Subscription) []queue.Subscription {
		return slices.SortedFunc(slices.Values(subs), func(a, b queue.Subscription) int { return cmp.Compare(a.Queue, b.Queue) })
	}
	t.check(slices.Equal(sorted(got), sorted(want)), "Subscriptions gave %+v, want %+v", got, want)
}
