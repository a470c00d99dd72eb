package conformance

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var groupRules = []rule{{
	name:      "groups/one_at_a_time_in_order",
	statement: "One message of a group is out at a time, in the order of sending. Delete and Archive let the next out at once, for any client.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, full := t.queue(), inGroup("a2", fullMessage(""))
		other := q.via(t.peer())
		q.put(grouped("a1")[0], full)
		other.join("a3")
		head := q.expectReads("a1")[0]
		q.send("plain", "plain")
		other.join("a4")
		other.expectReads("plain", "plain")
		q.remove(head)
		head = other.expectReads("a2")[0]
		t.sameContent("Read of a promoted message", head, full)
		t.check(head.Group == "a", "a message of the group \"a\" came back with the group %q", head.Group)
		t.expectReadCount(head, 1)
		other.archive(head)
		q.expectOneByOne("a3", "a4")
		other.join("a5", "a6")
		q.expectOneByOne("a5", "a6")
	},
}, {
	name:      "groups/head_keeps_its_place",
	statement: "A head that is renewed, released, unread or whose lease lapses lets no follower out, nor does a stale receipt. Followers are not read meanwhile.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.join("a1", "a2")
		first := q.lease(1, t.stretch(shortWait/4))[0]
		q.hide(forever, first)
		q.join("a3")
		q.waitUntil(first.VisibleAt)
		q.runDriverUpkeep()
		q.expectNoneVisible()
		q.release(first)
		t.expectHeld("Unread", true)(t.d.Unread(t.ctx, q.settleRequest(q.driverRead(1)...)))
		q.waitUntil(q.lease(1, tick)[0].VisibleAt)
		head := q.expectReads("a1")[0]
		t.is(q.Delete(t.ctx, first.Receipt), queue.ErrStaleReceipt, "Delete with an old receipt")
		t.is(q.Archive(t.ctx, first.Receipt), queue.ErrStaleReceipt, "Archive with an old receipt")
		q.expectNoneVisible()
		for _, m := range q.expectBlocked("a2", "a3") {
			t.expectReadCount(m, 0)
		}
		q.remove(head)
		t.is(q.Delete(t.ctx, head.Receipt), queue.ErrStaleReceipt, "a second Delete")
		q.expectOneByOne("a2", "a3")
	},
}, {
	name:      "groups/waiting_head_holds_them_up",
	statement: "A head that is delayed, retrying, snoozed or rescheduled holds its group up.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		head := q.put(inGroup("a1", delayed("", forever)), grouped("a2")[0])[0]
		for _, result := range []error{queue.Snooze(forever), queue.RetryAfter(forever, storeFault{})} {
			q.expectNoneVisible()
			q.reschedule(0, head)
			q.handleOne(result)
		}
		q.expectNoneVisible()
		q.reschedule(0, head)
		q.reschedule(forever, head)
		q.expectNoneVisible()
		q.expectBlocked("a2")
		q.reschedule(0, head)
		q.expectOneByOne("a1", "a2")
	},
}, {
	name:      "groups/follower_keeps_its_delay",
	statement: "A follower's delay runs from its send, and still applies once it is the head.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, d := t.queue(), t.stretch(shortWait)
		before := q.now()
		q.put(grouped("a1")[0], inGroup("a2", delayed("", tick)), inGroup("a3", delayed("", d)), inGroup("a4", delayed("", forever)), grouped("a5")[0])
		after := q.now()
		blocked := q.expectBlocked("a2", "a3", "a4", "a5")
		t.expectBetween("a follower's VisibleAt, less its delay,", blocked[2].VisibleAt.Add(-forever), before, after)
		q.waitUntil(after.Add(tick))
		q.remove(q.expectReads("a1")...)
		q.remove(q.expectReads("a2")...)
		q.remove(q.expectNext("a3", before.Add(d)))
		q.expectNoneVisible()
		t.sameTime("a delayed message's VisibleAt once it is the head", q.get(blocked[2].ID).VisibleAt, blocked[2].VisibleAt)
		q.expectBlocked("a5")
	},
}, {
	name:      "groups/take_turns",
	statement: "A freed group goes behind the others, so a group with a long backlog delays another by one round.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.join(numbered("a", 1500)...)
		q.join("b0", "b1", "c0")
		q.send("plain")
		var got []queue.Message
		for range 8 {
			t.pause()
			got = append(got, q.takeOne())
			q.remove(got[len(got)-1])
		}
		t.sameBodies("Reads of one message", got, []string{"a0", "b0", "c0", "plain", "a1", "b1", "a2", "a3"})
		q.expectReads("a4")
	},
}, {
	name:      "groups/priority_ranks_heads_only",
	statement: "Priority orders the heads of different groups, and never the messages of one.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		at := func(body string, p queue.Priority) queue.Outgoing { return inGroup(body, withPriority("", p)) }
		q.put(at("a1", queue.Lowest), at("a2", queue.Low), at("a3", queue.Critical), at("b1", queue.High), at("b2", queue.Lowest))
		q.remove(q.expectReads("b1", "a1")...)
		q.remove(q.expectReads("a2", "b2")[0])
		q.expectReads("a3")
	},
}, {
	name:      "groups/names_are_exact",
	statement: "A group's name is up to 256 bytes of any text, is compared exactly, and belongs to one queue.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, neighbour, names := t.queue(), t.queue(), similarNames()
		out := each(names, func(name string) queue.Outgoing { return queue.Outgoing{Body: []byte(name), Group: name} })
		q.put(out[:len(out)/2]...)
		q.put(slices.Concat(out[len(out)/2:], out)...)
		neighbour.put(out...)
		heads := q.expectReadsInAnyOrder(names...)
		for _, m := range heads {
			t.check(m.Group == string(m.Body), "the group %q came back as %q", m.Body, m.Group)
		}
		neighbour.remove(neighbour.expectReadsInAnyOrder(names...)...)
		q.expectGroups(1, names...)
		for i, m := range heads[:10] {
			q.remove(m)
			q.expectReads(names[i])
		}
		q.remove(heads[10:]...)
		q.expectReadsInAnyOrder(names[10:]...)
	},
}, {
	name:      "groups/many_advance_at_once",
	statement: "One call may start or advance any number of groups.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, names := t.queue(), numbered("g", 1100)
		round := func(n string) []string { return each(names, func(g string) string { return g + "-" + n }) }
		q.join(slices.Concat(round("1"), round("2"))...)
		q.remove(q.expectReadsInAnyOrder(round("1")...)...)
		q.expectReadsInAnyOrder(round("2")...)
	},
}, {
	name:      "groups/are_counted",
	statement: "Metrics counts followers as Blocked, which is a part of Delayed, and gives the age of the oldest, whatever its delay.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(delayed("delayed", forever), inGroup("a1", delayed("", forever)), grouped("b1")[0])
		for _, m := range []queue.Outgoing{grouped("b2")[0], dueLater(grouped("a2")[0]), grouped("b3")[0]} {
			t.pause()
			q.put(m)
		}
		expect := func(want counts, blocked ...string) {
			m, oldest := q.expectCounts(want), q.expectBlocked(blocked...)[0]
			t.sameTime("the enqueue time by OldestBlockedAge", m.ScrapedAt.Add(-m.OldestBlockedAge), oldest.EnqueuedAt)
		}
		expect(counts{Visible: 1, Delayed: 5, Total: 6}, "b2", "a2", "b3")
		head := q.takeOne()
		t.pause()
		before := q.now()
		q.archive(head)
		expect(counts{Visible: 1, Delayed: 4, Total: 6}, "a2", "b3")
		m := q.metrics()
		t.expectBetween("a promoted message's time by OldestVisibleAge", m.ScrapedAt.Add(-m.OldestVisibleAge), before, m.ScrapedAt)
		q.expectReads("b2")
		queued := q.queued()
		q.reschedule(forever, ids(queued[len(queued)-2:])...)
		expect(counts{InFlight: 1, Delayed: 4, Total: 6}, "a2", "b3")
		q.expectAges(queued[0], queued[len(queued)-1])
		q.purge()
		m = q.metrics()
		t.check(m.Blocked == 0 && m.OldestBlockedAge == 0, "an empty queue has %d blocked messages of age %v", m.Blocked, m.OldestBlockedAge)
	},
}, {
	name:      "groups/are_listed_in_pages",
	statement: "Groups lists the groups that have messages, in byte order, with their lengths and heads.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, want := t.queue(), map[string]queue.GroupInfo{}
		q.join("emptied1", "advanced1", "advanced2")
		q.remove(q.take(2)...)
		want["advanced"] = queue.GroupInfo{Name: "advanced", Length: 1, HeadID: q.takeOne().ID}
		var out []queue.Outgoing
		names := numbered("g", 120)
		for i, name := range names {
			out = append(out, slices.Repeat([]queue.Outgoing{{Group: name}}, 1+i%3)...)
		}
		for i, id := range slices.Backward(q.put(out...)) {
			name := out[i].Group
			want[name] = queue.GroupInfo{Name: name, Length: want[name].Length + 1, HeadID: id}
		}
		for _, pageLen := range []int{17, 10_000} {
			for _, g := range q.expectGroups(pageLen, append(names, "advanced")...) {
				t.check(g == want[g.Name], "Groups gave %+v, want %+v", g, want[g.Name])
			}
		}
	},
}, {
	name:      "groups/cancel_and_reschedule_keep_the_order",
	statement: "Cancelling a follower lets nothing out, and cancelling a head that is not running lets the next out. A rescheduled follower stays blocked.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.put(append(grouped("a1", "a2", "a3", "a4"), inGroup("a5", delayed("", forever)), grouped("a6")[0], grouped("a7")[0])...)
		t.check(q.cancel(sent[1]) == 1, "Cancel did not find a follower")
		t.check(q.reschedule(0, sent[4]) == 1, "Reschedule did not find a follower")
		before := q.now()
		q.reschedule(forever, sent[5])
		blocked := q.expectBlocked("a3", "a4", "a5", "a6", "a7")
		t.expectBetween("a rescheduled follower's VisibleAt, less its delay,", blocked[3].VisibleAt.Add(-forever), before, q.now())
		q.release(q.expectReads("a1")...)
		q.cancel(sent[0], sent[2])
		q.expectOneByOne("a4", "a5")
		q.cancel(sent[5])
		q.expectOneByOne("a7")

		// A follower leaves no hold, even if its own delay has not ended.
		q.put(grouped("b1")[0], inGroup("b2", delayed("", forever)), grouped("b3")[0], grouped("b4")[0])
		q.reschedule(forever, q.driverPeek()[2].ID)
		req := q.settleRequest(q.driverPeek()[1:3]...)
		req.HoldGroup = true
		t.expectHeld("Delete of followers with HoldGroup", true, true)(t.d.Delete(t.ctx, req))
		q.expectOneByOne("b1", "b4")
		q.expectGroups(10)
	},
}, {
	name:      "groups/listing_ends_a_hold",
	statement: "Once the lease of a cancelled head has run out, a listing of the groups finds the next head, with no Read in between.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.join("a1", "a2")
		head := q.driverRead(1)
		t.settleAll(q.hider(t.stretch(shortWait), nil), head...)
		end := q.driverPeek()[0].VisibleAt
		req := q.settleRequest(head...)
		req.HoldGroup = true
		t.expectHeld("Delete with HoldGroup", true)(t.d.Delete(t.ctx, req))
		// Ask another queue for the time, so that no other call can end the hold.
		t.queue().waitUntil(end)
		got := q.expectGroups(10, "a")[0]
		t.check(got.HeadID == sent[1], "after the hold had ended, Groups gave the head %d, want %d", got.HeadID, sent[1])
	},
}, {
	name:      "groups/cancel_waits_out_the_lease",
	statement: "After Cancel of a running head, its group waits until the lease has run out, also if the group had no other message. Groups and Metrics go by the followers meanwhile.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		// The groups A, B and ab keep only a hold, so a listing must go on past pages without a group.
		q.join("A1", "B1", "a1", "a2", "ab1", "b1")
		q.cancel(ids(q.take(5))...)
		q.expectGroups(1, "a")
		other.join("a3", "b2", "c1", "c2", "c3")
		q.runDriverUpkeep()
		head := other.expectReads("c1")[0]
		q.hide(t.stretch(shortWait), head)
		end := q.get(head.ID).VisibleAt
		q.cancel(head.ID)
		other.remove(other.expectNext("c2", end))
		q.expectOneByOne("c3")
		blocked := q.expectBlocked("a2", "a3", "b2")
		q.expectAges(blocked[0], blocked[2])
		got, want := q.expectGroups(1, "a", "b"), []queue.GroupInfo{{Name: "a", Length: 2}, {Name: "b", Length: 1}}
		t.check(slices.Equal(got, want), "after Cancel of the heads, Groups gave %+v, want %+v", got, want)

		// A Read that finds no message must still promote the follower of a hold that has ended.
		q.put(grouped("d1")[0], inGroup("d2", delayed("", forever)))
		head = q.lease(1, t.stretch(shortWait))[0]
		q.cancel(head.ID)
		q.waitUntil(head.VisibleAt)
		q.expectNoneVisible()
		q.expectBlocked("a2", "a3", "b2")
	},
}, {
	name:      "groups/expiry_frees_them",
	statement: "An expired head or follower is never delivered, and its group goes on.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, expiring := t.queue(), queue.Outgoing{TTL: tick}
		q.put(inGroup("a1", expiring), grouped("a2")[0], inGroup("a3", expiring), inGroup("a4", expiring), grouped("a5")[0], grouped("a6")[0])
		q.waitUntil(q.now().Add(tick))
		q.remove(q.expectNext("a2", time.Time{}))
		q.remove(q.expectNext("a5", time.Time{}))
		q.expectOneByOne("a6")
		for _, m := range q.expectArchived("a1", "a3", "a4") {
			t.check(m.State == queue.Archived && m.Group == "a", "an expired message has the state %q and the group %q", m.State, m.Group)
		}
	},
}, {
	name:      "groups/dead_letter_frees_them",
	statement: "A group waits through its head's retries, and goes on once that is a dead letter. In the dead-letter queue a group has no effect.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.join("a1", "a2", "a3")
		var mu sync.Mutex
		var got []queue.Message
		q.drain(queue.ConsumeOptions{Concurrency: 4, MaxAttempts: 2}, func(_ context.Context, m queue.Message) error {
			mu.Lock()
			defer mu.Unlock()
			if got = append(got, m); string(m.Body) == "a3" {
				return nil
			}
			return storeFault{}
		})
		t.sameBodies("Consume", got, []string{"a1", "a1", "a2", "a2", "a3"})
		dead := q.deadLetterQueue()
		dead.expectGroups(10)
		msgs := dead.expectReads("a1", "a2")
		t.check(msgs[1].Group == "a", "a dead letter has the group %q, want \"a\"", msgs[1].Group)
	},
}, {
	name:      "groups/redrive_and_resend_join_the_tail",
	statement: "Redrive and Resend put a message at the tail of its group.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.join("a1", "a2", "b1", "b2")
		q.deadLetterAll(queue.ConsumeOptions{}, "no")
		archived := q.join("a3", "a4", "a5")[0]
		q.archive(q.takeOne())
		q.redriveAll(4)
		q.resend(archived)
		heads := q.expectReadsInAnyOrder("a4", "b1")
		q.remove(heads[1])
		q.expectOneByOne("b2")
		q.remove(heads[0])
		q.expectOneByOne("a5", "a1", "a2", "a3")
	},
}, {
	name:      "groups/replacement_joins_the_tail",
	statement: "A sent or published message that replaces another joins the tail of its own group, and the group of the other goes on. A duplicate joins nothing.",
	needs:     canGroups | canKeys,
	run: func(t *ruleRun) {
		t.withEachSender(func(q *fixture, call string, send sender) {
			send(inGroup("a1", replacing("head", "")), inGroup("a2", replacing("follower", "")), inGroup("a3", keyed("k", "")), grouped("a4")[0])
			send(inGroup("a5", replacing("follower", "")), inGroup("b1", keyed("k", "")))
			send(inGroup("a6", replacing("head", "")))
			q.expectGroups(10, "a")
			q.expectOneByOne("a3", "a4", "a5", "a6")

			send(inGroup("a7", replacing("k", "")), inGroup("a8", replacing("k", "")), grouped("a9")[0])
			send(inGroup("b2", replacing("k", "")), grouped("b3")[0])
			send(replacing("k", "plain"))
			for _, g := range q.expectGroups(10, "a", "b") {
				t.check(g.HeadID != 0, "after %s replaced its head, the group %q has none", call, g.Name)
			}
			q.remove(q.expectReadsInAnyOrder("a9", "b3", "plain")...)
			q.expectGroups(10)
		})
	},
}, {
	name:      "groups/end_with_purge_and_drop",
	statement: "After Purge or Drop, a group starts afresh, even one that was waiting after a Cancel. Another queue's group of the same name stays.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, neighbour := t.queue(), t.queue()
		other := q.via(t.peer())
		neighbour.join("a1", "a2")
		for _, reset := range []func(){
			func() { t.check(q.purge() == 4, "Purge did not count the followers") },
			func() { q.drop(); t.create(q.Name()) },
		} {
			q.join("a1", "a2", "a3", "b1", "b2", "c1")
			q.cancel(ids(q.expectReadsInAnyOrder("a1", "b1", "c1")[1:])...)
			reset()
			q.expectGroups(10)
			other.join("a4", "a5")
			q.expectOneByOne("a4", "a5")
			other.join("b3", "c2")
			q.remove(q.expectReadsInAnyOrder("b3", "c2")...)
		}
		neighbour.expectOneByOne("a1", "a2")
	},
}, {
	name:      "groups/work_through_publish",
	statement: "A published message joins its group in each queue by itself, in one order with those that were sent.",
	needs:     canGroups | canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "")
		subs[0].join("a0")
		t.publish(topic, grouped("a1", "a2")...)
		subs[0].join("a3")
		subs[1].expectOneByOne("a1", "a2")
		t.publish(topic, grouped("a4")...)
		subs[1].expectOneByOne("a4")
		subs[0].expectOneByOne("a0", "a1", "a2", "a3", "a4")
	},
}, {
	name:      "groups/survive_restart",
	statement: "Heads, followers, their delays and the wait after a Cancel are the same after a restart.",
	needs:     canGroups | canReopen,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(append(grouped("a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2"), inGroup("a4", delayed("", forever)))...)
		heads := q.take(3)
		q.remove(heads[1])
		q.cancel(heads[2].ID)
		t.restart(q)
		q.expectBlocked("a2", "a3", "b3", "c2", "a4")
		q.join("b4")
		q.expectOneByOne("b2", "b3", "b4")
		q.remove(heads[0])
		q.expectOneByOne("a2", "a3")
	},
}, {
	name:      "groups/promotion_wakes_a_reader",
	statement: "A Read that waits gets the next message once the head is deleted, by any client.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.join("a1", "a2", "a3")
		head := q.takeOne()
		for i, deleter := range []*fixture{q, q.via(t.peer())} {
			var got []queue.Message
			waiting := t.spawn(func() {
				var err error
				got, err = q.Read(t.ctx, queue.ReadOptions{Max: 10, Visibility: forever, Wait: forever})
				t.ok(err, "a Read that waits")
			})
			t.sleep(t.stretch(shortWait / 4))
			deleter.remove(head)
			t.await("a Read to get the promoted message", waiting)
			t.sameBodies("a Read that waits", got, []string{fmt.Sprint("a", i+2)})
			head = got[0]
		}
	},
}, {
	name:      "groups/send_racing_delete_is_delivered",
	statement: "A send that races the Delete of its group's last message is never left blocked, and two that race never make two heads.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, names := t.queue(), []string{"a", "b", "c", "d", "e"}
		clients := []*fixture{q, q.via(t.peer()), q.via(t.peer())}
		q.join(names...)
		heads := q.take(len(names))
		for round := range 24 {
			senders := 1 + round%2
			t.concurrently(len(names)*(1+senders), func(i int) {
				if g, role := i%len(names), i/len(names); role == 0 {
					clients[g%3].remove(heads[g])
				} else {
					clients[(g+role)%3].join(names[g])
				}
			})
			if heads = q.expectHeadsSoon(names); senders == 2 {
				q.remove(heads...)
				heads = q.expectHeadsSoon(names)
			}
		}
		q.remove(heads...)
		q.expectQueued()
	},
}, {
	name:      "groups/hold_under_traffic",
	statement: "While several clients send, read, release and settle, each group is delivered in order, one at a time, to its end.",
	needs:     canGroups,
	run:       func(t *ruleRun) { t.runGroupTraffic(t.queue(), 1) },
}, {
	name:      "groups/concurrency_is_a_cap",
	statement: "GroupConcurrency lets that many messages of each group out. A message keeps its slot until it leaves the queue.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.setGroupConcurrency(3)
		q.join(append(numbered("a", 8), "b0")...)
		heads := q.expectReadsInAnyOrder("a0", "a1", "a2", "b0")
		q.hide(2*forever, heads[0])
		q.hide(tick, heads[1])
		q.expectNext("a1", time.Time{})
		q.remove(heads[2])
		next := q.expectReads("a3")[0]
		q.join("b1", "b2", "b3")
		q.expectReadsInAnyOrder("b1", "b2")
		g := q.expectGroups(10, "a", "b")[0]
		t.check(g.Length == 7 && g.HeadID == heads[0].ID, "Groups gave %+v, want 7 messages and the head %d", g, heads[0].ID)
		q.remove(heads[0], next)
		q.cancel(q.expectReadsInAnyOrder("a4", "a5")[0].ID)
		q.expectNoneVisible()
		q.expectBlocked("a6", "a7", "b3")
	},
}, {
	name:      "groups/each_cancel_keeps_one_slot",
	statement: "Each cancelled head keeps one of its group's slots, until the end of its own lease.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.setGroupConcurrency(5)
		q.join(numbered("a", 10)...)
		heads := q.expectReadsInAnyOrder(numbered("a", 5)...)
		q.cancel(ids(heads[:2])...)
		q.cancel(heads[2].ID)
		q.expectNoneVisible()
		q.hide(t.stretch(shortWait), heads[3])
		end := q.get(heads[3].ID).VisibleAt
		q.cancel(heads[3].ID)
		q.remove(q.expectNext("a5", end), heads[4])
		q.expectReadsInAnyOrder("a6", "a7")
	},
}, {
	name:      "groups/holds_of_one_call_end_apart",
	statement: "Heads that one call cancels keep their slots each until the end of its own lease, also in a transaction and across a restart.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		check := func(cancel func(q *fixture, heads []int64)) {
			q := t.queue()
			q.setGroupConcurrency(2)
			q.join("a1", "a2", "b1", "b2", "a3", "a4", "b3", "b4")
			heads := q.expectReadsInAnyOrder("a1", "a2", "b1", "b2")
			// The short lease comes first in one group, and last in the other.
			end := q.now().Add(t.stretch(shortWait))
			q.hide(t.stretch(shortWait), heads[0], heads[3])
			cancel(q, ids(heads))
			next := []queue.Message{q.awaitMessage(), q.awaitMessage()}
			next = append(next, q.read(10, forever)...)
			t.sameNames("Read after the short leases, sorted by body,", slices.Sorted(slices.Values(bodies(next))), []string{"a3", "b3"})
			for _, m := range next {
				early := end.Sub(m.VisibleAt.Add(-forever))
				t.check(early <= tick, "message %q was delivered %v too early", m.Body, early)
			}
		}
		check(func(q *fixture, heads []int64) { q.cancel(heads...) })
		if t.d.Features().Tx {
			check(func(q *fixture, heads []int64) {
				tx := t.begin()
				tx.on(q).cancel(heads...)
				tx.commit()
			})
		}
		if t.store.Reopens {
			check(func(q *fixture, heads []int64) {
				q.cancel(heads...)
				t.restart(q)
			})
		}
	},
}, {
	name:      "groups/each_queue_has_its_concurrency",
	statement: "A Publish or Move advances the groups of each queue by that queue's own GroupConcurrency.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		narrow, wide, features := t.queue(), t.queue(), t.d.Features()
		wide.setGroupConcurrency(2)
		if topic := uniqueName(); features.Topics {
			t.subscribe(queue.Subscription{Topic: topic, Queue: narrow.Name()})
			t.subscribe(queue.Subscription{Topic: topic, Queue: wide.Name()})
			t.publish(topic, grouped("p1", "p2", "p3")...)
			narrow.expectReads("p1")
			wide.expectReadsInAnyOrder("p1", "p2")
		}
		if !features.Move {
			return
		}
		// The groups a and b lose their heads. The groups c and d each gain three messages.
		move := func(from, to *fixture, msgs []driver.Message, arrivals ...string) {
			req := driver.MoveRequest{Queue: from.Name(), Leases: leases(msgs...), To: to.Name(), Messages: each(arrivals, func(body string) driver.Outgoing {
				return driver.Outgoing{Body: []byte(body), Group: body[:1]}
			})}
			t.expectHeld("Move", true, true, true)(t.d.Move(t.ctx, req))
		}
		narrow.join("a1", "a2", "a3", "x", "y")
		wide.join("b1", "b2", "b3", "b4", "b5", "x")
		fromNarrow, fromWide := narrow.driverRead(3), wide.driverRead(3)
		move(narrow, wide, fromNarrow, "c1", "c2", "c3")
		move(wide, narrow, fromWide, "d1", "d2", "d3")
		narrow.expectReadsInAnyOrder("a2", "d1")
		wide.expectReadsInAnyOrder("b3", "b4", "c1", "c2")
	},
}, {
	name:      "groups/concurrency_survives_restart",
	statement: "A restart keeps GroupConcurrency, the heads that a higher one let out, and the slot of each cancelled head.",
	needs:     canGroups | canReopen,
	run: func(t *ruleRun) {
		q := t.queue()
		q.setGroupConcurrency(3)
		q.join(append(numbered("a", 5), numbered("b", 4)...)...)
		heads := q.expectReadsInAnyOrder("a0", "a1", "a2", "b0", "b1", "b2")
		q.release(heads[:3]...)
		q.cancel(ids(heads[3:5])...)
		q.setGroupConcurrency(2)
		t.restart(q)
		q.remove(q.expectReadsInAnyOrder("a0", "a1", "a2")[1:]...)
		q.remove(heads[5])
		q.join("c0", "c1", "c2")
		q.expectReadsInAnyOrder("a3", "c0", "c1")
	},
}, {
	name:      "groups/concurrency_holds_under_traffic",
	statement: "While several clients send, read, release and settle, no group has more out than GroupConcurrency, and none is left blocked.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.setGroupConcurrency(2)
		t.runGroupTraffic(q, 2)
	},
}, {
	name:      "groups/concurrency_can_change",
	statement: "Raising GroupConcurrency lets more out of the groups that exist. Lowering it takes back no head, and lets no more out until there is room. Without the settings record it is one again, and no other record affects it.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.join(numbered("a", 6)...)
		heads := q.expectReads("a0")
		other.setGroupConcurrency(3)
		heads = append(heads, q.awaitMessage(), q.awaitMessage())
		t.sameNames("Read after the concurrency was raised", slices.Sorted(slices.Values(bodies(heads))), numbered("a", 3))
		q.release(heads...)
		other.setGroupConcurrency(0)
		removed, dropped := t.queue(), t.queue()
		for _, raised := range []*fixture{removed, dropped} {
			raised.setGroupConcurrency(2)
			raised.join("a1", "a2")
			raised.remove(raised.awaitMessage(), raised.awaitMessage())
		}
		removed.records().remove(driver.SettingsRecord)
		dropped.drop()
		t.create(dropped.Name())
		kept := t.queue()
		kept.setGroupConcurrency(2)
		for _, settings := range kept.records().list(driver.PeekRequest{Name: driver.SettingsRecord}).Records {
			for _, name := range []string{"Settings", "settings ", "other"} {
				removed.records().expectSwap(true, newRecord(name, string(settings.Value), 1), 0)
				kept.records().expectSwap(true, newRecord(name, "{}", 1), 0)
			}
		}
		kept.records().remove("other")
		q.waitUntil(q.now().Add(t.stretch(time.Second + shortWait)))
		heads = q.expectReadsInAnyOrder(numbered("a", 3)...)
		q.remove(heads[:2]...)
		q.expectNoneVisible()
		q.remove(heads[2])
		q.expectOneByOne("a3", "a4", "a5")
		for _, reset := range []*fixture{removed, dropped} {
			reset.join("a3", "a4")
			reset.expectOneByOne("a3", "a4")
		}
		kept.join("a1", "a2", "a3")
		kept.expectReadsInAnyOrder("a1", "a2")
	},
}}

// expectHeadsSoon reads one message of each group, and checks that no other is visible. It waits,
// because a Read may pass over a message whose commit was slow. It returns them in the order of names.
func (q *fixture) expectHeadsSoon(names []string) []queue.Message {
	var heads []queue.Message
	q.t.eventually("each group to get a head", func() bool {
		heads = append(heads, q.read(100, forever)...)
		return len(heads) >= len(names)
	})
	slices.SortFunc(heads, func(a, b queue.Message) int { return slices.Index(names, a.Group) - slices.Index(names, b.Group) })
	q.t.sameBodies("Read, sorted by group,", heads, names)
	return heads
}

// runGroupTraffic sends to a few groups, each from one sender, while three clients work on them.
func (t *ruleRun) runGroupTraffic(q *fixture, concurrency int) {
	const groups, sends = 4, 10
	clients, ledger := []*fixture{q, q.via(t.peer()), q.via(t.peer())}, t.newGroupLedger(concurrency)
	t.concurrently(groups+len(clients), func(i int) {
		if i >= groups {
			ledger.work(clients[i-groups], 2*groups*sends)
			return
		}
		for n := range sends {
			body := fmt.Sprint(i, "-")
			clients[(i+n)%len(clients)].join(body, body)
		}
	})
	q.expectQueued()
	q.expectGroups(10)
}
