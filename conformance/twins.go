package conformance

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// twinRules use names that a pattern, prefix, case fold, trim or cut would confuse.
var twinRules = []rule{{
	name:      "twins/queues_share_nothing",
	statement: "No call on a queue sees or changes the messages, archive, records, keys, groups or subscription of a queue with a similar name.",
	run: func(t *ruleRun) {
		features, topic := t.d.Features(), uniqueName()
		queues := each(twinNames(), func(name string) *fixture { return t.create(t.dropAtEnd(name)) })
		// Joined to the names of two queues, with or without an underscore, two of these give the same text.
		inner := []string{"k", "1k", "1_k"}
		own := func(q *fixture, labels ...string) []string {
			return each(labels, func(label string) string { return label + " of " + q.Name() })
		}
		for _, q := range queues {
			q.send(own(q, "archived")...)
			q.archive(q.expectReads(own(q, "archived")...)...)
			q.put(each(inner, func(name string) queue.Outgoing { return withKeyAndGroup(features, name, own(q, name)[0]) })...)
			if features.Records {
				for _, name := range inner {
					q.records().expectSwap(true, newRecord(name, q.Name(), 1), 0)
				}
			}
			if features.Topics {
				t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()})
			}
		}
		expectWhole := func(q *fixture) []queue.Message {
			q.expectQueued(own(q, inner...)...)
			q.expectArchived(own(q, "archived")...)
			q.expectArchiveSize(1)
			q.expectCounts(counts{Visible: 3, Total: 4})
			if features.Records {
				want := each(inner, func(name string) driver.Record { return newRecord(name, q.Name(), 1) })
				q.records().expect(want...)
				t.sameRecords("a listing with MaxAge", q.records().list(driver.PeekRequest{MaxAge: forever}).Records, want...)
			}
			if features.Keys {
				q.expectKeys(10, inner...)
			}
			if features.Groups {
				q.expectGroups(10, inner...)
			}
			return q.expectReadsInAnyOrder(own(q, inner...)...)
		}
		t.restartIfPossible(queues...)
		// Each queue is checked once the queues before it are gone, and while those after it are whole.
		for i, q := range queues {
			msgs := expectWhole(q)
			q.remove(msgs[0])
			q.archive(msgs[1])
			t.expectRemoved("Purge", q.purge(), 1)
			t.expectRemoved("PruneArchive", q.prune(0), 2)
			if features.Topics {
				t.expectSubscriptions(topic, each(queues[i:], func(q *fixture) queue.Subscription {
					return queue.Subscription{Topic: topic, Queue: q.Name()}
				})...)
				_, err := t.d.Unsubscribe(t.ctx, driver.UnsubscribeRequest{Topic: topic, Queue: q.Name()})
				t.ok(err, "the driver's Unsubscribe")
			}
			q.drop()
			_, err := t.d.Metrics(t.ctx, driver.MetricsRequest{Queue: q.Name()})
			t.is(err, driver.ErrNoQueue, "Metrics of a dropped queue, beside similar names,")
		}
	},
}, {
	name:      "twins/topics_share_nothing",
	statement: "Publish, Subscriptions and Unsubscribe go by a topic's exact name, which has nothing to do with a queue of that name.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		names := twinNames()
		subs := make([]queue.Subscription, len(names))
		for i, name := range names {
			subs[i] = queue.Subscription{Topic: name, Queue: t.dropAtEnd(names[(i+1)%len(names)])}
		}
		queues := each(subs, func(s queue.Subscription) *fixture { return t.subscribe(s) })
		for _, sub := range subs {
			for _, other := range []string{names[0], names[len(names)-2]} {
				if other != sub.Topic {
					_, err := t.d.Unsubscribe(t.ctx, driver.UnsubscribeRequest{Topic: other, Queue: sub.Queue})
					t.ok(err, "the driver's Unsubscribe")
				}
			}
		}
		t.restartIfPossible(queues...)
		for _, sub := range subs {
			t.expectSubscriptions(sub.Topic, sub)
			t.publish(sub.Topic, plain("for "+sub.Topic)...)
		}
		for i, q := range queues {
			q.expectReads("for " + subs[i].Topic)
		}
		// This queue has the name of the second topic.
		queues[0].drop()
		t.expectSubscriptions(subs[1].Topic, subs[1])
	},
}, {
	name:      "twins/selectors_are_distinct",
	statement: "Selectors and client IDs that differ only in case, accents or spaces are different, in Publish and in a replacement.",
	needs:     canTopics,
	run: func(t *ruleRun) {
		values := []string{"e", "E", "é", "e "}
		selectors := each(values, func(v string) string { return "h = '" + v + "'" })
		topic, queues := t.topic(selectors...)
		out := each(values, func(v string) queue.Outgoing {
			return queue.Outgoing{Body: []byte(v), Headers: map[string]string{"h": v}}
		})
		t.publish(topic, out...)
		for i, q := range queues {
			q.expectReads(values[i])
		}
		for i, v := range values {
			for _, sub := range []driver.Subscription{{Selector: selectors[i], ClientID: values[max(i-1, 0)]}, {Selector: selectors[i], ClientID: v}} {
				sub.Topic, sub.Queue = topic, queues[0].Name()
				_, err := t.d.Subscribe(t.ctx, driver.SubscribeRequest{Subscription: sub, Replace: true})
				t.ok(err, "the driver's Subscribe")
				res, err := t.d.Subscriptions(t.ctx, driver.SubscriptionsRequest{Topic: topic})
				t.ok(err, "the driver's Subscriptions")
				t.check(slices.Contains(res.Subscriptions, sub), "after a replacement, Subscriptions lacks %+v", sub)
			}
			t.publish(topic, out...)
			queues[0].expectReads(v)
		}
	},
}, {
	name:      "twins/header_names_are_distinct",
	statement: "Headers with similar names all come back, each with its own value.",
	run: func(t *ruleRun) {
		headers := map[string]string{}
		for _, name := range append(similarNames(), "a.b", "a-b", "a_b", "A-B", "a:b", "a[0]", "$a", "_id", "ONEQ-key", "oneq_key") {
			headers[name] = name
		}
		t.roundTrip([]queue.Outgoing{{Body: []byte("h"), Headers: headers}})
	},
}, {
	name:      "twins/records_change_alone",
	statement: "Reading, replacing or removing a record touches none with a similar name.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, long := t.queue(), strings.Repeat("n", maxRecordName-1)
		names := []string{"%", "*", "a", "a%", "a_", "a.", "a*", "A", "a ", " a", "ab", "a/", "a/b", "a:b", "1", "01", long, long + "a", long + "b"}
		left := each(names, func(name string) driver.Record { return newRecord(name, "of "+name, 1) })
		for _, rec := range left {
			q.records().expectSwap(true, rec, 0)
		}
		t.restartIfPossible(q)
		r := q.records()
		for ; len(left) > 0; left = left[1:] {
			name := left[0].Name
			left[0] = newRecord(name, "replaced", 2)
			r.expectSwap(true, left[0], 1)
			r.expect(left...)
			t.sameRecords("a cached listing of one record", r.list(driver.PeekRequest{Name: name, MaxAge: forever}).Records, left[0])
			r.expectSwap(true, newRecord(name, "", 3), 2)
			t.sameRecords("a listing of a removed record", r.list(driver.PeekRequest{Name: name}).Records)
		}
	},
}, {
	name:      "twins/keys_change_alone",
	statement: "Replacing or freeing a key touches none with a similar name, and a listing may start after a name that is free.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		inHalves(similarNames(), func(changed, kept []string) {
			named := func(label string, names []string) []queue.Outgoing {
				return each(names, func(name string) queue.Outgoing { return replacing(name, label+name) })
			}
			q.put(named("old ", changed)...)
			holders := q.put(each(named("kept ", kept), dueLater)...)
			t.restartIfPossible(q)
			q.put(named("new ", changed)...)
			q.remove(q.expectReads(each(changed, func(name string) string { return "new " + name })...)...)
			q.runDriverUpkeep()
			q.expectKeys(3, kept...)
			expectListedAfter(t, "Keys", changed[:4], kept, q.Keys, func(k queue.KeyInfo) string { return k.Name })
			again := q.put(keyedByBody(kept...)...)
			t.check(slices.Equal(again, holders), "after similar keys were freed, the others gave the IDs %v, want %v", again, holders)
			q.purge()
		})
	},
}, {
	name:      "twins/groups_change_alone",
	statement: "Advancing or emptying a group touches none with a similar name, and a listing may start after a name that is unused.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		inHalves(similarNames(), func(changed, kept []string) {
			labelled := func(label string, names []string) []string {
				return each(names, func(name string) string { return label + name })
			}
			start := func(names []string) []queue.Message {
				for _, label := range []string{"head ", "next "} {
					q.put(each(names, func(name string) queue.Outgoing { return queue.Outgoing{Body: []byte(label + name), Group: name} })...)
				}
				return q.expectReadsInAnyOrder(labelled("head ", names)...)
			}
			finish := func(heads []queue.Message, names []string) {
				q.remove(heads...)
				q.archive(q.expectReadsInAnyOrder(labelled("next ", names)...)...)
			}
			keptHeads, changedHeads := start(kept), start(changed)
			t.restartIfPossible(q)
			finish(changedHeads, changed)
			q.expectGroups(3, kept...)
			expectListedAfter(t, "Groups", changed[:4], kept, q.Groups, func(g queue.GroupInfo) string { return g.Name })
			finish(keptHeads, kept)
		})
	},
}}

// twinNames returns portable names. The first is a prefix, suffix or pattern of most others, one
// is a prefix of the first, and the last two differ only in their 47th character.
func twinNames() []string {
	stem := uniqueName()
	name := stem + "_a"
	long := name + strings.Repeat("x", maxName-1-len(name))
	return []string{name, stem + "xa", stem + "a", name + "1", name + "_1", name + "_", name + "_archive", "a_" + name, stem, long + "a", long + "b"}
}

// inHalves splits names into those at even and at odd positions, and calls visit both ways round.
func inHalves(names []string, visit func(changed, kept []string)) {
	var halves [2][]string
	for i, name := range names {
		halves[i%2] = append(halves[i%2], name)
	}
	visit(halves[0], halves[1])
	visit(halves[1], halves[0])
}

// expectListedAfter checks that a listing which starts after each of starts gives the names above it.
func expectListedAfter[Item any](t *ruleRun, what string, starts, names []string,
	page func(context.Context, string, int) ([]Item, string, error), nameOf func(Item) string,
) {
	for _, start := range starts {
		got := listAll(t, what, 100, func(ctx context.Context, after string, limit int) ([]Item, string, error) {
			return page(ctx, max(after, start), limit)
		})
		above := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name <= start })
		t.sameNames(what+" after "+strconv.Quote(start), each(got, nameOf), above)
	}
}
