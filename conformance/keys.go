package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var keyRules = []rule{{
	name:      "keys/held_while_queued",
	statement: "While its message is in the queue, in any state, a send with the same key stores nothing and returns the holder's ID.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, first := t.queue(), fullMessage("first")
		other := q.via(t.peer())
		first.Key = "k"
		id := q.expectStored("in a new queue", first)
		held := func(when string) {
			q.unchangedBy("a duplicate", func() { other.expectDuplicate(when, keyed("k", "second"), id) })
		}
		held("while the holder is visible")
		m := q.takeOne()
		held("while the holder runs")
		q.release(m)
		held("after the holder was released")
		q.waitUntil(q.lease(1, tick)[0].VisibleAt)
		held("after the holder's lease lapsed")
		m = q.expectReads(string(first.Body))[0]
		t.sameContent("Read", m, first)
		t.check(m.ID == id && m.Key == "k", "Read gave message %d with the key %q, want %d with \"k\"", m.ID, m.Key, id)
		q.release(m)
		q.handleOne(queue.RetryAfter(forever, storeFault{}))
		held("while the holder waits for a retry")
		q.expectDuplicate("while the holder is delayed", keyed("later", "second"), q.expectStored("at first", dueLater(keyed("later", "first"))))
		q.expectCounts(counts{Delayed: 1, InFlight: 1, Total: 2})
	},
}, {
	name:      "keys/freed_with_the_message",
	statement: "Delete, Archive, Cancel and expiry free a key that has no window, and the next message takes it.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		other.expectStored("in a new queue", keyed("k", "a"))
		q.remove(q.takeOne())
		other.expectStored("after Delete", keyed("k", "b"))
		q.archive(q.expectReads("b")...)
		q.cancel(other.expectStored("after Archive", keyed("k", "c")))
		other.expectStored("after Cancel", queue.Outgoing{Body: []byte("d"), Key: "k", TTL: tick})
		q.waitUntil(q.now().Add(tick))
		q.expectNoneVisible()
		t.eventually("the expired message to leave", func() bool { return q.metrics().Length == 0 })
		id := other.expectStored("after expiry", keyed("k", "e"))
		q.expectDuplicate("after the key was taken again", keyed("k", "f"), id)
		q.expectReads("e")
	},
}, {
	name:      "keys/window_outlasts_the_message",
	statement: "A key with a window stays held after its message was deleted, archived or cancelled.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, keys := t.queue(), []string{"deleted", "archived", "cancelled"}
		out := each(keys, func(k string) queue.Outgoing { return windowed(k, k, forever) })
		sent := q.put(out...)
		msgs := q.take(2)
		q.remove(msgs[0])
		q.archive(msgs[1])
		q.cancel(sent[2])
		other := q.via(t.peer())
		for i, m := range out {
			other.expectDuplicate("within the window", m, sent[i])
		}
		q.expectNoneVisible()
		q.expectCounts(counts{Total: 3})
	},
}, {
	name:      "keys/window_ends_on_time",
	statement: "A window runs from the send. A duplicate does not extend it, nor does a message that is still queued.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, window := t.queue(), t.stretch(shortWait)
		before := q.now()
		q.put(dueLater(windowed("delayed", "delayed", window)), windowed("k", "first", window))
		latestEnd, first := q.now().Add(window+tick), q.takeOne()
		var sent queue.Sent
		for sent.Duplicate = true; sent.Duplicate; t.sleep(pollInterval) {
			ended := q.now().After(latestEnd.Add(tick))
			sent = q.sendKeyed(keyed("k", "second"))[0]
			t.check(!ended || !sent.Duplicate, "a key was still held after its window of %v", window)
		}
		second := q.expectReads("second")[0]
		t.check(second.EnqueuedAt.Sub(before) >= window-tick, "a window of %v ended within %v", window, second.EnqueuedAt.Sub(before))
		q.remove(first)
		q.expectDuplicate("after the key's former holder was deleted", keyed("k", "third"), second.ID)
		q.waitUntil(latestEnd)
		q.expectStored("after the window of a delayed message", keyed("delayed", "again"))
	},
}, {
	name:      "keys/holder_decides",
	statement: "The holder's fields decide how long a key lasts, and a message is replaced only if both have Replace.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.put(keyed("queued", "queued"), windowed("window", "window", forever), replacing("replace", "replace"))
		for i, key := range []string{"queued", "window", "replace"} {
			q.expectDuplicate("with no window", keyed(key, "x"), sent[i])
			q.expectDuplicate("with a long window", windowed(key, "x", forever), sent[i])
			q.expectDuplicate("with a short window", windowed(key, "x", tick), sent[i])
			if key != "replace" {
				q.expectDuplicate("with Replace", replacing(key, "x"), sent[i])
			}
		}
		t.pause()
		msgs := q.expectReads("queued", "window", "replace")
		q.expectDuplicate("after a holder without Replace was read", replacing("queued", "x"), sent[0])
		q.expectStored("after a holder with Replace was read", keyed("replace", "new"))
		q.remove(msgs...)
		q.expectStored("after a holder without a window was deleted", keyed("queued", "new"))
		q.expectDuplicate("after a holder with a window was deleted", keyed("window", "x"), sent[1])
		q.expectReads("new", "new")
	},
}, {
	name:      "keys/replace_debounces",
	statement: "With Replace, a send takes the place of the unread holder, delay and all, under a new ID.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, last := t.queue(), fullMessage("last")
		last.Key, last.Replace = "k", true
		first := q.expectStored("at first", replacing("k", "first"))
		second := q.via(t.peer()).expectStored("with Replace", dueLater(replacing("k", "second")))
		q.expectNoneVisible()
		q.expectQueued("second")
		t.expectIncreasing("replacements", first, second, q.expectStored("with Replace", last))
		q.expectCounts(counts{Visible: 1, Total: 3})
		t.sameContent("Read", q.takeOne(), last)
		q.expectArchived()
	},
}, {
	name:      "keys/replace_spares_a_read_message",
	statement: "With Replace, a send after the holder was read is stored too, and takes the key. A Read that was undone does not count.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(replacing("k", "running"))
		running := q.takeOne()
		q.expectStored("during the run", replacing("k", "replaced"))
		q.expectQueued("running", "replaced")
		q.remove(running)
		q.put(replacing("k", "retried"))
		q.release(q.expectReads("retried")...)
		t.pause()
		q.put(replacing("k", "after"))
		q.remove(q.expectReads("retried", "after")...)

		q.put(replacing("k", "unread"))
		claimed := q.driverRead(1)
		// A driver may remove free keys in its upkeep, when it lists them, or when it takes others.
		q.runDriverUpkeep()
		q.expectKeys(10)
		q.put(keyedByBody(numbered("other", 8)...)...)
		q.remove(q.take(8)...)
		t.expectHeld("Unread", true)(t.d.Unread(t.ctx, q.settleRequest(claimed...)))
		q.put(replacing("k", "last"))
		q.expectReads("last")
	},
}, {
	name:      "keys/batch_is_consecutive_sends",
	statement: "Repeats of a key within a batch act as consecutive sends, however long the batch.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		old := q.expectStored("at first", keyed("old", "old"))
		sent := q.sendKeyed(keyed("z", "z"), keyed("old", "x"), replacing("r", "x"), keyed("", "plain"), keyed("z", "x"), keyed("r", "x"),
			windowed("a", "a", forever), replacing("r", "r"), keyed("", "plain"), replacing("a", "x"), keyed("r", "x"))
		t.expectIncreasing("a batch", old, sent[0].ID, sent[2].ID, sent[3].ID, sent[6].ID, sent[7].ID, sent[8].ID)
		holders := map[int]int64{1: old, 4: sent[0].ID, 5: sent[2].ID, 9: sent[6].ID, 10: sent[7].ID}
		for i, s := range sent {
			t.check(s.Duplicate == (holders[i] != 0) && (!s.Duplicate || s.ID == holders[i]), "index %d is wrong in the result %+v", i, sent)
		}
		q.expectCounts(counts{Visible: 6, Total: 7})
		q.remove(q.expectReads("old", "z", "plain", "a", "r", "plain")...)

		const n = 1100
		names := numbered("m", n)
		sent = q.sendKeyed(keyedByBody(slices.Concat(names, names[:50])...)...)
		for i, s := range slices.Concat(sent[n:], q.sendKeyed(keyedByBody(names...)...)[50:]) {
			t.check(s == queue.Sent{ID: sent[i].ID, Duplicate: true}, "the repeat of %q gave %+v, want a duplicate of message %d", names[i], s, sent[i].ID)
		}
		q.expectReads(names...)
	},
}, {
	name:      "keys/names_are_exact",
	statement: "A key is up to 256 bytes of any text, is compared exactly, and belongs to one queue.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, neighbour, names := t.queue(), t.queue(), similarNames()
		half := len(names) / 2
		sent := each(names[:half], func(name string) int64 { return q.expectStored("beside similar keys", keyed(name, name)) })
		sent = append(sent, q.put(keyedByBody(names[half:]...)...)...)
		for _, m := range q.expectReads(names...) {
			t.check(m.Key == string(m.Body), "the key %q came back as %q", m.Body, m.Key)
		}
		neighbour.put(keyedByBody(names...)...)
		neighbour.remove(neighbour.expectReads(names...)...)
		again := q.put(keyedByBody(names...)...)
		t.check(slices.Equal(again, sent), "the same keys again gave the IDs %v, want %v", again, sent)
		q.expectKeys(1, names...)
	},
}, {
	name:      "keys/bad_input_is_refused",
	statement: "A key or group that is too long or not text, and a window or Replace that makes no sense, is ErrInvalid and stores nothing.",
	needs:     canKeys | canGroups,
	run: func(t *ruleRun) {
		q, long := t.queue(), strings.Repeat("\u00e9", 128)+"x"
		for _, bad := range []queue.Outgoing{
			{Key: long}, {Key: "a\x00"}, {Key: "\xff"}, {Group: long}, {Group: "a\x00"}, {Group: "\xff"},
			{KeyWindow: forever}, {Replace: true}, {Key: "k", KeyWindow: forever, Replace: true}, {Key: "k", KeyWindow: -tick},
		} {
			_, err := q.SendKeyed(t.ctx, keyed("k", "refused"), bad)
			t.is(err, queue.ErrInvalid, fmt.Sprintf("Send of %+v", bad))
		}
		q.expectStored("after refused sends", keyed("k", "stored"))
		q.expectReads("stored")
	},
}, {
	name:      "keys/need_their_features",
	statement: "Without Features.Keys, Groups or Records, a key, a group or a schedule gives errors.ErrUnsupported and stores nothing.",
	run: func(t *ruleRun) {
		q, f := t.queue(), t.d.Features()
		t.check(f.Records || !f.Keys && !f.Groups, "the driver declares Features.Keys or Groups without Records")
		t.check(f.Notes || !f.Groups, "the driver declares Features.Groups without Notes")
		if !f.Keys {
			_, err := q.Send(t.ctx, keyed("k", "m"))
			t.is(err, errors.ErrUnsupported, "Send without Features.Keys")
		}
		if !f.Groups {
			_, err := q.SendBatch(t.ctx, grouped("a1"))
			t.is(err, errors.ErrUnsupported, "Send without Features.Groups")
		}
		if !f.Records {
			t.is(q.Schedule(t.ctx, queue.Schedule{Name: "s", Cron: "@daily"}), errors.ErrUnsupported, "Schedule without Features.Records")
		}
		q.expectKeys(10)
		q.expectGroups(10)
		q.expectNoneVisible()
		missing := t.named(t.name())
		_, _, err := missing.Keys(t.ctx, "", 0)
		t.is(err, queue.ErrNoQueue, "Keys of a missing queue")
		_, _, err = missing.Groups(t.ctx, "", 0)
		t.is(err, queue.ErrNoQueue, "Groups of a missing queue")
	},
}, {
	name:      "keys/one_sender_wins",
	statement: "Of concurrent sends with the same keys, in any order and from any client, one stores each key and the others get its ID.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		senders := []*fixture{q, q, q.via(t.peer()), q.via(t.peer())}
		for round := range 12 {
			// Every other round uses the keys of the one before, whose holders are gone.
			names := numbered(fmt.Sprint(round/2, "-"), 1+round/2)
			results := make([][]queue.Sent, len(senders))
			t.concurrently(len(senders), func(i int) {
				out := keyedByBody(names...)
				if i%2 == 1 {
					slices.Reverse(out)
					defer func() { slices.Reverse(results[i]) }()
				}
				results[i] = senders[i].sendKeyed(out...)
			})
			for k, name := range names {
				sent := each(results, func(r []queue.Sent) queue.Sent { return r[k] })
				others := slices.DeleteFunc(slices.Clone(sent), func(s queue.Sent) bool { return s == queue.Sent{ID: sent[0].ID, Duplicate: true} })
				t.check(slices.Equal(others, []queue.Sent{{ID: sent[0].ID}}), "concurrent sends of the key %q gave %+v, want one stored", name, sent)
			}
			q.expectQueuedInAnyOrder(names...)
			q.remove(q.take(len(names))...)
		}
	},
}, {
	name:      "keys/replace_or_read_wins",
	statement: "When sends with Replace race a Read, the message that was read stays, and the last send is never lost. With no Read, one message is left.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		senders := []*fixture{q.via(t.peer()), q.via(t.peer())}
		for range 20 {
			q.put(replacing("k", "old"))
			var read []queue.Message
			sent := make([]int64, len(senders))
			t.concurrently(len(senders)+1, func(i int) {
				if i == len(senders) {
					read = q.read(1, forever)
				} else {
					sent[i] = senders[i].expectStored("with Replace", replacing("k", "new"))
				}
			})
			q.remove(read...)
			left := q.queued()
			t.check(slices.Contains(ids(slices.Concat(read, left)), slices.Max(sent)), "the last of the sends %v is lost: %v was read, and %v is left", sent, ids(read), ids(left))
			// A holder that the Read had locked for a moment may be taken for read, and so stay.
			t.check(len(left) <= 2, "racing sends with Replace left the messages %v", ids(left))
			q.cancel(ids(left)...)
		}
		t.concurrently(len(senders), func(i int) {
			for range 15 {
				senders[i].expectStored("with Replace", replacing("k", "new"))
			}
		})
		q.expectQueued("new")
	},
}, {
	name:      "keys/freed_by_purge_and_drop",
	statement: "Purge and Drop free every key of their queue, also those with a window, and no other queue's.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, neighbour := t.queue(), t.queue()
		other := q.via(t.peer())
		out := []queue.Outgoing{windowed("gone", "a", forever), windowed("window", "b", forever), keyed("queued", "c"), replacing("replace", "d")}
		holder := neighbour.put(out...)[0]
		for _, reset := range []func(){func() { q.purge() }, func() { q.drop(); t.create(q.Name()) }, func() {}} {
			q.expectKeys(10)
			other.put(out...)
			q.remove(q.expectReads("a", "b", "c", "d")[0])
			reset()
		}
		neighbour.expectDuplicate("after another queue was purged and dropped", out[0], holder)
	},
}, {
	name:      "keys/have_no_effect_in_dead_letters",
	statement: "A dead letter frees a key that has no window. It keeps the key's name, which has no effect in the dead-letter queue.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		holder := q.put(windowed("window", "window", forever), keyed("k", "first"))[0]
		q.deadLetterAll(queue.ConsumeOptions{}, "no")
		q.expectDuplicate("after the holder became a dead letter", keyed("window", "x"), holder)
		q.expectStored("after the holder became a dead letter", keyed("k", "second"))
		q.deadLetterAll(queue.ConsumeOptions{}, "no")
		dead := q.deadLetterQueue()
		dead.expectKeys(10)
		dead.expectStored("in the dead-letter queue", keyed("k", "own"))
		dead.expectQueuedInAnyOrder("window", "first", "second", "own")
		m := dead.take(4)[2]
		t.check(m.Key == "k", "the dead letter %q has the key %q, want \"k\"", m.Body, m.Key)
	},
}, {
	name:      "keys/redrive_and_resend_drop_nothing",
	statement: "Redrive and Resend take a message's key again if it is free, and otherwise store the message without it.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		for _, back := range []func() func(){
			func() func() {
				q.deadLetterAll(queue.ConsumeOptions{}, "no")
				return func() { q.redriveAll(4) }
			},
			func() func() {
				msgs := q.take(4)
				q.archive(msgs...)
				return func() { q.resend(ids(msgs)...) }
			},
		} {
			window := q.put(windowed("window", "window", forever), keyed("free", "free"), keyed("twin", "twin"), replacing("replace", "replace"))[0]
			bringBack := back()
			twin := q.put(keyed("twin", "new twin"), replacing("replace", "new replace"))[0]
			bringBack()
			q.expectQueuedInAnyOrder("window", "free", "twin", "replace", "new twin", "new replace")
			for _, m := range q.take(6)[2:] {
				if string(m.Body) == "free" {
					t.check(m.Key == "free", "a message came back with the key %q, though its own was free", m.Key)
					q.expectDuplicate("after its message came back", keyed("free", "x"), m.ID)
				} else {
					t.check(m.Key == "", "message %q came back with its key, though that was held", m.Body)
					q.remove(m)
				}
			}
			q.expectDuplicate("after a message without the key was deleted", keyed("twin", "x"), twin)
			q.expectDuplicate("after a message without the key was deleted", keyed("window", "x"), window)
			q.purge()
		}
	},
}, {
	name:      "keys/publish_takes_them_in_each_queue",
	statement: "Publish checks and takes a key in each queue by itself, and shares the keys with Send.",
	needs:     canKeys | canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "", "wanted = 'yes'")
		subs[0].put(keyed("k", "sent"), replacing("r", "replaced"))
		t.publish(topic, keyed("k", "first"), keyed("k", "x"), replacing("r", "x"), windowed("w", "window", forever))
		subs[1].remove(subs[1].expectReads("first", "x", "window")...)
		t.publish(topic, keyed("k", "second"), replacing("r", "last"), keyed("w", "x"))
		subs[0].expectReads("sent", "window", "last")
		subs[1].expectDuplicate("after Publish", keyed("k", "x"), subs[1].expectReads("second", "last")[0].ID)
		subs[1].expectCounts(counts{InFlight: 2, Total: 5})
		subs[2].expectStored("in a queue that did not select the message", keyed("k", "own"))
	},
}, {
	name:      "keys/survive_restart",
	statement: "Keys that are held stay held after a restart, and those that were freed stay free. An Unread after the restart still gives a message with Replace its key back.",
	needs:     canKeys | canReopen,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.put(windowed("window", "window", forever), keyed("freed", "freed"), replacing("read", "read"), keyed("queued", "queued"), replacing("unread", "x"))
		q.remove(q.take(3)[:2]...)
		q.put(replacing("unread", "x"))
		// A driver that removes entries in Open must keep these two, though no unread message holds either.
		other := t.queue()
		undone := other.expectStored("at first", replacing("undone", "x"))
		claimed := other.driverRead(1)
		other.holdKeys(forever, "bare")
		t.restart(q, other)
		q.expectDuplicate("after a restart", keyed("window", "x"), sent[0])
		q.expectDuplicate("after a restart", keyed("queued", "x"), sent[3])
		q.put(keyed("freed", "a"), replacing("read", "b"), replacing("unread", "c"))
		q.expectQueued("read", "queued", "a", "b", "c")
		q.remove(q.expectReads("queued", "a", "b", "c")...)
		q.expectStored("after a restart and a Delete", keyed("queued", "d"))

		other.runDriverUpkeep()
		other.expectKeys(10, "bare")
		t.expectHeld("Unread", true)(t.d.Unread(t.ctx, other.settleRequest(claimed...)))
		other.expectDuplicate("after a restart and an Unread", keyed("undone", "x"), undone)
		other.put(replacing("undone", "replacement"))
		other.expectQueued("replacement")
	},
}, {
	name:      "keys/are_listed_in_pages",
	statement: "Keys lists the keys that are held and no others, in byte order, with their holders and what is left of their windows.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, free, held := t.queue(), numbered("free", 120), numbered("held", 120)
		// A driver must keep the entries of these keys, though none is held. They fill whole pages, so
		// the listing must go on past a page without a key.
		read := slices.Concat(numbered("claimed", 15), numbered("read", 15))
		q.put(each(read, func(name string) queue.Outgoing { return replacing(name, "m") })...)
		q.put(keyedByBody(free...)...)
		q.remove(q.take(len(read) + len(free))[len(read):]...)
		before := q.now()
		sent := q.put(append(keyedByBody(held...), windowed("window", "m", forever), windowed("ended", "m", tick))...)
		q.waitUntil(q.now().Add(tick))
		for _, pageLen := range []int{7, 10_000} {
			for _, k := range q.expectKeys(pageLen, append(held, "window")...) {
				if i := slices.Index(held, k.Name); i >= 0 {
					t.check(k == queue.KeyInfo{Name: k.Name, ID: sent[i]}, "Keys gave %+v, want message %d and no window", k, sent[i])
				} else {
					least := forever - q.now().Sub(before) - tick
					t.check(k.ID == sent[len(held)] && k.Remaining >= least && k.Remaining <= forever+tick, "Keys gave %+v, want message %d and about %v", k, sent[len(held)], forever)
				}
			}
			q.runDriverUpkeep()
		}
		q.expectDuplicate("after the driver's upkeep", keyed(held[0], "x"), sent[0])
	},
}, {
	name:      "keys/can_be_held_without_a_message",
	statement: "The driver's HoldKeys takes the keys that are free, with no holder, and leaves those that are held.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		hold := func(keys ...driver.HeldKey) {
			_, err := t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), HoldKeys: keys})
			t.ok(err, "the driver's Send with HoldKeys")
		}
		hold(driver.HeldKey{Name: "first", Remaining: forever})
		id := q.put(keyed("freed", "freed"), keyed("held", "held"))[1]
		q.remove(q.takeOne())
		hold(driver.HeldKey{Name: "held", Remaining: forever}, driver.HeldKey{Name: "freed", Remaining: forever}, driver.HeldKey{Name: "short", Remaining: tick})
		q.waitUntil(q.now().Add(tick))
		q.expectDuplicate("after HoldKeys", keyed("first", "x"), 0)
		q.expectDuplicate("after HoldKeys", replacing("freed", "x"), 0)
		q.expectDuplicate("after HoldKeys", keyed("held", "x"), id)
		q.remove(q.expectReads("held")...)
		q.put(keyedByBody("held", "short")...)
		q.expectReads("held", "short")
	},
}, {
	name:      "keys/every_call_takes_a_freed_key",
	statement: "Send, Publish, Move and HoldKeys each take a key that is free again, however it was freed, and its former holder has no more effect on it.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		names := []string{"bare", "deleted", "ended", "read"}
		expectTaken := func(q *fixture, call string, take sender) {
			q.holdKeys(tick, "bare")
			q.put(keyed("deleted", "old"), windowed("ended", "old", tick), replacing("read", "old"))
			former := q.take(3)
			q.remove(former[0])
			q.waitUntil(q.now().Add(tick))
			take(keyedByBody(names...)...)
			holders := map[string]int64{}
			for _, m := range q.queued()[2:] {
				holders[string(m.Body)] = m.ID
			}
			q.remove(former[1:]...)
			for i, sent := range q.sendKeyed(keyedByBody(names...)...) {
				want := queue.Sent{ID: holders[names[i]], Duplicate: true}
				t.check(sent == want, "after %s asked for the free key %q, a send with it gave %+v, want %+v", call, names[i], sent, want)
			}
		}
		t.withEachSender(expectTaken)
		held := t.queue()
		expectTaken(held, "HoldKeys", func(...queue.Outgoing) { held.holdKeys(forever, names...) })
		if !t.d.Features().Move {
			return
		}
		from, to := t.queue(), t.queue()
		from.send(names...)
		expectTaken(to, "Move", func(out ...queue.Outgoing) {
			req := driver.MoveRequest{Queue: from.Name(), Leases: leases(from.driverRead(len(out))...), To: to.Name()}
			for _, m := range out {
				key := &driver.Key{Name: m.Key, Optional: true}
				req.Messages = append(req.Messages, driver.Outgoing{Body: m.Body, Headers: map[string]string{driver.KeyHeader: m.Key}, Key: key})
			}
			t.expectHeld("Move", true, true, true, true)(t.d.Move(t.ctx, req))
		})
	},
}, {
	name:      "keys/failed_swap_changes_none",
	statement: "A Send whose Swap fails takes no key, replaces no message and joins no group. One whose Swap succeeds keeps the record, even if it stores no message.",
	needs:     canKeys | canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(replacing("r", "kept"))
		res, err := t.d.Send(t.ctx, driver.SendRequest{
			Queue:    q.Name(),
			Swap:     &driver.Swap{Record: driver.Record{Name: "missing", Value: []byte("v"), Version: 2}, Old: 1},
			Messages: []driver.Outgoing{{Key: &driver.Key{Name: "k", Window: forever}, Group: "a"}, {Key: &driver.Key{Name: "r", Replace: true}}},
		})
		t.check(err == nil && !res.Swapped, "a Swap of a missing record gave %+v and the error %v", res, err)
		q.expectStored("after a Swap that failed", inGroup("a1", keyed("k", "")))
		q.expectReads("kept", "a1")

		for old, name := range []string{"k", "new"} {
			record, m := newRecord("tick", name, int64(old+1)), driver.Outgoing{Key: &driver.Key{Name: name}}
			res, err = t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), Swap: &driver.Swap{Record: record, Old: int64(old)}, Messages: []driver.Outgoing{m}})
			t.check(err == nil && res.Swapped && slices.Contains(res.Duplicate, true) == (name == "k"), "a Swap with the key %q gave %+v and the error %v", name, res, err)
			q.records().expect(record)
		}
	},
}, {
	name:      "keys/windowed_send_is_exactly_once",
	statement: "If every message has a window, a send whose outcome is unknown is tried again and stored once. Other sends are not tried again.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		var calls atomic.Int32
		flaky := q.via(t.interceptedClient(interceptor{send: func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			switch calls.Add(1) {
			case 1:
				return driver.SendResult{}, storeFault{}
			case 2:
				// The commit succeeds and its answer is lost. The messages are handled before the next try.
				if _, err := t.d.Send(ctx, req); err != nil {
					return driver.SendResult{}, err
				}
				<-t.spawn(func() { q.remove(q.expectReads("a", "b")...) })
				return driver.SendResult{}, storeFault{}
			}
			return t.d.Send(ctx, req)
		}}))
		sent := flaky.put(windowed("a", "a", forever), windowed("b", "b", forever))
		t.expectIncreasing("the retried send", sent...)
		q.expectNoneVisible()
		calls.Store(0)
		_, err := flaky.SendKeyed(t.ctx, windowed("c", "c", forever), keyed("d", "d"))
		t.is(err, storeFault{}, "Send of a key without a window")
		q.expectCounts(counts{Total: 2})
	},
}}
