package conformance

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// sizeRules use more of each thing than one page is likely to hold. A large backlog is slow to
// build, so each rule makes many checks on one.
var sizeRules = []rule{{
	name:      "sizes/every_queue_is_served",
	statement: "List, Subscriptions, Publish, cached records and a polling Watch cover every queue, however many there are.",
	run: func(t *ruleRun) {
		stem, features := uniqueName(), t.d.Features()
		// With the longest texts, 1,000 subscriptions are also more than a page of 1 MiB.
		longest := strings.Repeat("😀", 255)
		var names []string
		grow(overHundred, overThousand, func(n int) {
			for range n {
				name := t.dropAtEnd(stem + strconv.Itoa(len(names)))
				names = append(names, t.create(name).Name())
				if features.Topics {
					sub := driver.Subscription{Topic: stem, Queue: name, Selector: longest, ClientID: longest}
					_, err := t.d.Subscribe(t.ctx, driver.SubscribeRequest{Subscription: sub})
					t.ok(err, "the driver's Subscribe")
				}
				if features.Records {
					t.named(name).records().expectSwap(true, newRecord("r", name, 1), 0)
				}
			}
		})
		t.restartIfPossible()
		expectAll := func(what string, got []string) {
			got = slices.DeleteFunc(got, func(name string) bool { return !strings.HasPrefix(name, stem) })
			t.sameNames(what, slices.Sorted(slices.Values(got)), names)
		}
		infos, err := t.c.List(t.ctx)
		t.ok(err, "List")
		expectAll("List", each(infos, func(i queue.Info) string { return i.Name }))
		if features.Records {
			for _, name := range names {
				got := t.named(name).records().list(driver.PeekRequest{MaxAge: forever}).Records
				t.sameRecords("a listing with MaxAge", got, newRecord("r", name, 1))
			}
		}
		if features.Topics {
			for _, topic := range []string{stem, ""} {
				subs, err := t.c.Subscriptions(t.ctx, topic)
				t.ok(err, "Subscriptions")
				expectAll("Subscriptions", each(subs, func(s queue.Subscription) string { return s.Queue }))
			}
			expectAll("Publish", t.driverPublish(stem, driverMessages("m")...).Queues)
		} else {
			for _, name := range names {
				t.named(name).send("m")
			}
		}
		if features.Watch {
			t.expectPollsWake(names)
		}
		for _, name := range names {
			t.sameBodies("Read", contents(t.named(name).driverRead(1)), []string{"m"})
		}
	},
}, {
	name:      "sizes/long_backlog_is_served_whole",
	statement: "With over 10,000 messages in a queue, Send, Peek, Metrics, Read, SetVisibility and Purge cover them all, and priority holds.",
	run: func(t *ruleRun) {
		q, backlog := t.queue(), numbered("m", overTenThousand)
		t.observe(func() { q.send(backlog[:maxBatchLen]...) }, func() {
			n := q.metrics().Length
			t.check(n == 0 || n == maxBatchLen, "the queue has %d messages of a batch of %d", n, maxBatchLen)
			t.sleep(pollInterval)
		})
		q.send(backlog[maxBatchLen:]...)
		t.pause()
		before := q.now()
		last := q.put(withPriority("high", queue.High), withPriority("critical", queue.Critical), delayed("delayed", forever))
		t.restartIfPossible(q)

		const total = overTenThousand + 3
		m := q.expectCounts(counts{Visible: total - 1, Delayed: 1, Total: total})
		t.expectBetween("the newest enqueue time", m.ScrapedAt.Add(-*m.NewestAge), before, m.ScrapedAt)
		q.expectDriverPeek(false, slices.Concat(backlog, []string{"high", "critical", "delayed"})...)
		t.sameBodies("Get", []queue.Message{q.get(last[2])}, []string{"delayed"})
		t.sameBodies("Read", contents(q.driverRead(2)), []string{"critical", "high"})
		msgs := q.expectDriverReads(backlog...)

		note := t.noteIfSupported("failed")
		t.settleAll(q.hider(2*forever, note), msgs...)
		if note != nil {
			q.expectRetrying(len(msgs))
		}
		q.put(withPriority("behind the hidden", queue.Normal), withPriority("below the hidden", queue.Lowest))
		q.expectCounts(counts{Visible: 2, Delayed: 1, InFlight: total - 1, Total: total + 2})
		q.expectReads("behind the hidden", "below the hidden")

		t.expectRemoved("Purge", q.purge(), total+2)
		q.expectQueued()
		t.expectIncreasing("Send after Purge", last[2], q.sendAndRead("new").ID)
		q.expectCounts(counts{InFlight: 1, Total: total + 3})
		// Peek must get past the IDs that are gone.
		q.expectQueued("new")
	},
}, {
	name:      "sizes/long_archive_is_served_whole",
	statement: "Over 10,000 messages may come due at once and be archived, and Peek, Get, ArchiveSize and PruneArchive cover them all.",
	run: func(t *ruleRun) {
		q, backlog := t.queue(), numbered("m", overTenThousand)
		out, last := each(backlog, func(body string) queue.Outgoing { return delayed(body, tick) }), len(backlog)-1
		out[last].Priority = queue.High
		sent := q.putMany(out)
		q.waitUntil(q.now().Add(tick))
		urgent := q.driverRead(1)
		t.sameBodies("Read, once all were due,", contents(urgent), backlog[last:])
		// The last message is archived first, so PruneArchive must look past all the others to find it.
		t.settleAll(q.archiver(), urgent...)
		old := q.now()
		rest := q.expectDriverReads(backlog[:last]...)
		q.waitUntil(old.Add(t.stretch(2 * shortWait)))
		recent := q.now()
		t.settleAll(q.archiver(), rest...)
		t.restartIfPossible(q)
		q.expectArchiveSize(len(backlog))
		q.expectDriverPeek(true, backlog...)
		t.sameBodies("Get", []queue.Message{q.get(sent[last])}, backlog[last:])
		q.waitUntil(q.now().Add(tick))
		age := q.now().Sub(old).Truncate(tick) - tick
		removed := q.prune(age)
		// On a slow machine the other messages may also be that old by now.
		if q.now().Sub(recent) < age-tick {
			t.check(removed <= 1, "PruneArchive removed %d messages, though only one was old enough", removed)
		}
		t.check(!q.has(sent[last], true), "PruneArchive left an old message behind %d recent ones", last)
		t.expectRemoved("PruneArchive", removed+q.prune(tick), len(backlog))
		q.expectArchived()
		q.expectCounts(counts{Total: overTenThousand})
	},
}, {
	name:      "sizes/drop_leaves_nothing",
	statement: "Drop removes over 10,000 messages, and over 1,000 archived messages, keys and groups.",
	run: func(t *ruleRun) {
		q, features, names := t.queue(), t.d.Features(), numbered("n", overThousand)
		q.send(names...)
		t.settleAll(q.archiver(), q.driverRead(len(names))...)
		marked := each(names, func(name string) queue.Outgoing { return withKeyAndGroup(features, name, name) })
		q.putMany(append(plain(numbered("m", overTenThousand-overThousand)...), marked...))
		q.drop()
		t.create(q.Name())
		t.restartIfPossible(q)
		q.expectCounts(counts{})
		q.expectQueued()
		q.expectArchived()
		q.put(marked...)
		q.expectReadsInAnyOrder(names...)
	},
}, {
	name:      "sizes/long_batches_keep_their_positions",
	statement: "In a call of over 1,000 items, each lease has its own outcome, and each message its own content and destination.",
	run: func(t *ruleRun) {
		q, features, all := t.queue(), t.d.Features(), numbered("m", overThousand)
		// Every seventh lease is stale. The leases are in falling order, so that sorting shows.
		holds := func(i int) bool { return i%7 != 3 }
		run := func(s leaseCall) (held []string, res driver.SettleResult) {
			q.purge()
			q.send(all...)
			list := leases(q.expectDriverReads(all...)...)
			slices.Reverse(list)
			for i := range list {
				if holds(i) {
					held = append(held, all[len(all)-1-i])
				} else {
					list[i].ReadCount++
				}
			}
			res = t.expectOutcomes(s, list, holds)
			slices.Reverse(held)
			return held, res
		}
		held, _ := run(q.unreader(0, nil))
		for _, m := range q.expectReadsInAnyOrder(held...) {
			t.expectReadCount(m, 1)
		}
		held, _ = run(q.hider(0, nil))
		q.expectReadsInAnyOrder(held...)
		held, _ = run(q.archiver())
		q.expectDriverPeek(true, held...)
		var stale []string
		for i, body := range all {
			if !holds(len(all) - 1 - i) {
				stale = append(stale, body)
			}
		}
		run(q.deleter())
		q.expectQueued(stale...)
		if features.Move {
			to, falling := t.queue(), slices.Clone(all)
			slices.Reverse(falling)
			held, res := run(q.mover(to, driverMessages(falling...)...))
			q.expectQueued(stale...)
			for _, m := range to.expectReadsInAnyOrder(held...) {
				i := slices.Index(res.IDs, m.ID)
				t.check(res.IDs == nil || i >= 0 && falling[i] == string(m.Body), "Move gave the ID of %q at position %d", m.Body, i)
			}
		}
		if features.Topics {
			topic, subs := t.topic("", "n = 'stale'")
			out := plain(all...)
			for i := range out {
				if !holds(len(all) - 1 - i) {
					out[i].Headers = map[string]string{"n": "stale"}
				}
			}
			t.publish(topic, out...)
			subs[0].expectDriverReads(all...)
			subs[1].expectDriverReads(stale...)
		}
	},
}, {
	name:      "sizes/long_batch_follows_the_transaction",
	statement: "A rollback undoes the whole of a call of over 1,000 items.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q, all := t.queue(), numbered("m", overThousand)
		q.send(all...)
		tx := t.begin()
		in := tx.on(q)
		in.archive(in.take(len(all))...)
		in.send(all...)
		tx.rollback()
		q.expectArchived()
		q.expectDriverReads(all...)
	},
}, {
	name:      "sizes/every_key_is_held",
	statement: "Over 1,000 keys are all held and listed, outlast the driver's upkeep, and are all freed by Purge.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		var names []string
		var out []queue.Outgoing
		var sent []int64
		grow(overThousand, 10*overThousand, func(n int) {
			more := numbered("k"+strconv.Itoa(n)+"-", n)
			batch := each(more, func(name string) queue.Outgoing { return windowed(name, name, forever) })
			first := q.putMany(batch)
			t.check(slices.Equal(q.putMany(batch), first), "a repeated batch of %d keys did not give the holders' IDs", n)
			q.expectKeys(maxBatchLen, slices.Concat(names, more)...)
			names, out, sent = append(names, more...), append(out, batch...), append(sent, first...)
		})
		bare := numbered("bare", overThousand)
		q.holdKeys(forever, bare...)
		t.settleAll(q.deleter(), q.expectDriverReads(names...)...)
		t.restartIfPossible(q)
		// These keys sort first, and end at once. The listing must get past them.
		q.holdKeys(tick, numbered("aged", overThousand)...)
		q.waitUntil(q.now().Add(tick))
		q.expectKeys(overThousand/2, slices.Concat(names, bare)...)
		q.runDriverUpkeep()
		t.check(slices.Equal(q.putMany(out), sent), "after their messages were deleted, %d keys with a window did not give the holders' IDs", len(out))
		q.purge()
		q.expectKeys(maxBatchLen)
		q.putMany(out)
		q.expectDriverReads(names...)
	},
}, {
	name:      "sizes/every_group_is_served",
	statement: "Over 1,000 groups are all listed, all keep their followers blocked, all end with Purge, and all advance when their heads are deleted or the concurrency is raised.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		var names []string
		round := func(groups []string, n string) []string { return each(groups, func(g string) string { return g + n }) }
		grow(overThousand, 10*overThousand, func(n int) {
			more := round(numbered("g"+strconv.Itoa(n)+"-", n), "-")
			q.putMany(grouped(slices.Concat(round(more, "1"), round(more, "2"))...))
			q.expectReadsInAnyOrder(round(more, "1")...)
			names = append(names, more...)
		})
		t.restartIfPossible(q)
		for _, g := range q.expectGroups(maxBatchLen, names...) {
			t.check(g.Length == 2, "Groups gave %+v, want a length of 2", g)
		}
		q.expectNoneVisible()
		t.expectRemoved("Purge", q.purge(), 2*len(names))
		q.expectGroups(maxBatchLen)
		q.putMany(grouped(slices.Concat(round(names, "3"), round(names, "4"), round(names, "5"))...))
		var heads []driver.Message
		for batch := range slices.Chunk(names, maxBatchLen) {
			heads = append(heads, q.driverRead(len(batch))...)
		}
		q.expectNoneVisible()
		t.settleAll(q.deleter(), heads...)
		for batch := range slices.Chunk(names, maxBatchLen) {
			q.driverRead(len(batch))
		}
		q.expectNoneVisible()
		q.setGroupConcurrency(2)
		var promoted []string
		t.eventually("every group to advance after the concurrency was raised", func() bool {
			q.runDriverUpkeep()
			promoted = append(promoted, bodies(q.read(maxBatchLen, forever))...)
			return len(promoted) >= len(names)
		})
		t.sameNames("Read after the concurrency was raised", slices.Sorted(slices.Values(promoted)), round(names, "5"))
	},
}, {
	name:      "sizes/hold_ends_among_many",
	statement: "The hold of a cancelled head ends on time, also behind over 1,000 holds that last longer.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		// The group z is the last by name and by ID.
		q, heads := t.queue(), append(each(numbered("g", overThousand), func(g string) string { return g + "-1" }), "z1")
		q.join(append(heads, "z2")...)
		msgs := q.driverRead(len(heads))
		slices.SortFunc(msgs, func(a, b driver.Message) int { return cmp.Compare(a.ID, b.ID) })
		short := t.stretch(2 * shortWait)
		t.settleAll(q.hider(short, nil), msgs[overThousand])
		end := q.now().Add(short)
		req := q.settleRequest(msgs...)
		req.HoldGroup = true
		t.expectHeld("Delete with HoldGroup", slices.Repeat([]bool{true}, len(msgs))...)(t.d.Delete(t.ctx, req))
		q.waitUntil(end)
		q.expectReads("z2")
	},
}, {
	name:      "sizes/large_records_are_all_listed",
	statement: "A queue's records may take over 16 MiB together. Every kind of listing returns them all, and Drop removes them all.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, data := t.queue(), randomBytes(maxRecordValue+maxRecords)
		var want []driver.Record
		for i, name := range numbered("r", overSixteenMiB/maxRecordValue) {
			want = append(want, driver.Record{Name: name, Value: data[i : i+maxRecordValue], Version: 1})
			q.records().expectSwap(true, want[i], 0)
		}
		t.restartIfPossible(q)
		r := q.records()
		t.sameRecords("a listing with MaxAge", r.list(driver.PeekRequest{MaxAge: forever}).Records, want...)
		r.expect(want...)
		if t.d.Features().Tx {
			tx, in := t.begin(), r
			in.tx = tx.Tx.Tx
			in.expect(want...)
			tx.rollback()
		}
		q.drop()
		t.create(q.Name()).records().expect()
	},
}, {
	name:      "sizes/long_names_are_all_listed",
	statement: "Keys and groups are all listed, however many bytes their names take together.",
	needs:     canKeys | canGroups,
	run: func(t *ruleRun) {
		const longestName = 256
		q := t.queue()
		var names []string
		grow(overHundred, overOneMiB/longestName, func(n int) {
			more := each(numbered("n"+strconv.Itoa(n)+"-", n), func(s string) string { return s + strings.Repeat("x", longestName-len(s)) })
			q.putMany(each(more, func(name string) queue.Outgoing { return withKeyAndGroup(t.d.Features(), name, "m") }))
			names = append(names, more...)
		})
		q.expectKeys(maxBatchLen, names...)
		q.expectGroups(maxBatchLen, names...)
	},
}, {
	name:      "sizes/long_group_is_served_whole",
	statement: "A group may have over 10,000 messages and over 255 heads. Its followers are all counted, and hold up no other message.",
	needs:     canGroups,
	run: func(t *ruleRun) {
		q, all := t.queue(), numbered("g", overTenThousand)
		q.setGroupConcurrency(overEightBits)
		q.putMany(append(grouped(all...), plain("ungrouped")...))
		t.restartIfPossible(q)
		blocked := q.metrics().Blocked
		t.check(blocked == overTenThousand-overEightBits, "Metrics counts %d blocked messages, want %d", blocked, overTenThousand-overEightBits)
		length := q.expectGroups(10, "g")[0].Length
		t.check(length == driver.MaxGroupLength, "Groups gave the length %d, want %d", length, driver.MaxGroupLength)
		q.remove(q.expectReadsInAnyOrder(slices.Concat(all[:overEightBits], []string{"ungrouped"})...)...)
		q.expectReadsInAnyOrder(all[overEightBits : 2*overEightBits]...)
	},
}}

// withKeyAndGroup returns a message with a windowed key and a group of this name, as far as the driver has them.
func withKeyAndGroup(features driver.Features, name, body string) queue.Outgoing {
	m := queue.Outgoing{Body: []byte(body)}
	if features.Keys {
		m.Key, m.KeyWindow = name, forever
	}
	if features.Groups {
		m.Group = name
	}
	return m
}

// expectPollsWake watches queues that have a visible message, and waits for a wake-up for each that the driver polls.
func (t *ruleRun) expectPollsWake(names []string) {
	polled := map[string]chan struct{}{}
	var stops []func()
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	for _, name := range names {
		woken := make(chan struct{})
		res, err := t.d.Watch(t.ctx, driver.WatchRequest{Queue: name, Wake: sync.OnceFunc(func() { close(woken) })})
		t.ok(err, "Watch")
		if stops = append(stops, res.Stop); res.PollID != 0 {
			polled[name] = woken
		}
	}
	for _, woken := range polled {
		t.await("a wake-up for each of "+strconv.Itoa(len(polled))+" polled queues", woken)
	}
}
