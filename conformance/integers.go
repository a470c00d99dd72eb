package conformance

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

const (
	overEightBits   = 1<<8 + 4
	overSixteenBits = 1<<16 + 4
	// longestDelay is no whole number of seconds, so that rounding shows as well as an overflow.
	longestDelay = tenYears - 501*time.Millisecond
)

// integerRules find a number that is stored or compared in too few bits.
var integerRules = []rule{{
	name:      "integers/read_count_keeps_rising",
	statement: "A read count rises past 255, in the message, its lease, its note and the archive.",
	run: func(t *ruleRun) {
		q, count := t.queue(), 0
		q.send("m")
		grow(overEightBits, overSixteenBits, func(n int) {
			for range n {
				m := q.driverRead(1)[0]
				if count++; m.ReadCount != count {
					t.fatalf("Read number %d gave the read count %d", count, m.ReadCount)
				}
				q.driverRelease(m)
			}
		})
		t.settleAll(q.unreader(0, nil), q.driverRead(1)...)
		m, note := q.driverRead(1)[0], t.noteIfSupported("failed")
		t.settleAll(q.hider(forever, note), m)
		t.restartIfPossible(q)
		q.expectCounts(counts{InFlight: 1, Total: 1})
		if note != nil {
			q.expectRetrying(1)
			note = &driver.Note{Text: "failed", ReadCount: count + 1}
		}
		t.settleAll(q.archiver(), m)
		m = q.expectDriverPeek(true, "m")[0]
		t.check(m.ReadCount == count+1, "the archive gave the read count %d, want %d", m.ReadCount, count+1)
		t.expectNote("Peek of the archive", m, note)
	},
}, {
	name:      "integers/ids_keep_rising",
	statement: "IDs and the total keep rising, however many messages pass through a queue.",
	run: func(t *ruleRun) {
		q := t.queue()
		var last, total int64
		grow(overThousand, overSixteenBits, func(n int) {
			for batch := range slices.Chunk(numbered("m", n), maxBatchLen) {
				sent := q.driverSend(driverMessages(batch...)...).IDs
				t.check(sent[0] > last && slices.IsSorted(sent), "after ID %d, Send gave IDs from %d to %d, which do not rise", last, sent[0], sent[len(sent)-1])
				t.settleAll(q.deleter(), q.expectDriverReads(batch...)...)
				last, total = sent[len(sent)-1], total+int64(len(batch))
			}
		})
		t.restartIfPossible(q)
		t.expectIncreasing("Send", last, q.sendAndRead("last").ID)
		q.expectCounts(counts{InFlight: 1, Total: total + 1})
	},
}, {
	name:      "integers/every_bit_is_compared",
	statement: "A lease that is wrong in one bit is stale, and Peek and Get compare all 64 bits of an ID.",
	run: func(t *ruleRun) {
		q, all := t.queue(), numbered("m", 64)
		q.send("archived")
		archived := q.takeOne()
		q.archive(archived)
		sent := q.send(all...)
		good := leases(q.expectDriverReads(all...)...)
		calls := []leaseCall{q.hider(0, nil), q.unreader(0, nil), q.archiver(), q.deleter()}
		if t.d.Features().Move {
			calls = append(calls, q.mover(t.queue(), driverMessages(all...)...))
		}
		for _, spoil := range []func(l *driver.Lease, bit int){
			func(l *driver.Lease, bit int) { l.Token ^= 1 << bit },
			func(l *driver.Lease, bit int) { l.ReadCount ^= 1 << (bit % strconv.IntSize) },
			// A change in a low bit could give the ID of another message.
			func(l *driver.Lease, bit int) { l.ID ^= 1 << (32 + bit/2) },
		} {
			wrong := slices.Clone(good)
			for bit := range wrong {
				spoil(&wrong[bit], bit)
			}
			for _, s := range calls {
				t.expectOutcomes(s, wrong, func(int) bool { return false })
			}
		}
		q.expectCounts(counts{InFlight: 64, Total: 65})
		for _, far := range []int64{archived.ID | 1<<62, sent[0] | 1<<62, sent[63] + 1<<32 - 32, math.MaxInt64} {
			if far <= sent[63] {
				continue
			}
			q.expectMissing(far)
			for _, inArchive := range []bool{false, true} {
				t.sameBodies("Peek after ID "+strconv.FormatInt(far-1, 10), q.page(queue.PeekOptions{Archived: inArchive, After: far - 1}), nil)
			}
		}
	},
}, {
	name:      "integers/every_duration_may_be_ten_years",
	statement: "Ten years fit in the age of a prune, the delay of Publish, Move, Unread and a follower, and the window of a key.",
	run: func(t *ruleRun) {
		q, features := t.queue(), t.d.Features()
		q.archive(q.sendAndRead("archived"))
		q.waitUntil(q.now().Add(tick))
		// In 32 bits, the first two are a negative age and one millisecond.
		for _, age := range []time.Duration{(1<<31 + 1) * tick, (1<<32 + 1) * tick, tenYears} {
			t.expectRemoved("PruneArchive of what is older than "+age.String(), q.prune(age), 0)
		}
		var want []string
		late := func(body string) driver.Outgoing {
			want = append(want, body)
			return driver.Outgoing{Body: []byte(body), Delay: longestDelay}
		}
		expectLate := func(add func()) {
			before := q.now()
			add()
			m := q.expectQueued(want...)[len(want)-1]
			t.expectBetween("VisibleAt of "+string(m.Body)+", less its delay,", m.VisibleAt.Add(-longestDelay), before, q.now())
		}
		if features.Notes {
			q.driverSend(driver.Outgoing{Body: late("undone").Body})
			msgs := q.driverRead(1)
			expectLate(func() { t.settleAll(q.unreader(longestDelay, nil), msgs...) })
		}
		if features.Topics {
			topic := q.ownTopic()
			expectLate(func() { t.driverPublish(topic, late("published")) })
		}
		if features.Move {
			from := t.queue()
			from.send("m")
			expectLate(func() { t.settleAll(from.mover(q, late("moved")), from.driverRead(1)...) })
		}
		if features.Groups {
			q.join("g1")
			expectLate(func() {
				q.put(inGroup("g2", delayed("", late("g2").Delay)))
				q.remove(q.takeOne())
			})
		}
		if features.Keys {
			before := q.now()
			q.put(windowed("sent", "m", longestDelay))
			q.remove(q.takeOne())
			q.holdKeys(longestDelay, "bare")
			t.restartIfPossible(q)
			for _, k := range q.expectKeys(10, "bare", "sent") {
				t.expectBetween("the time of the listing, by the window of "+k.Name+",", before.Add(longestDelay-k.Remaining), before.Add(-tick), q.now())
				q.expectDuplicate("within a window of ten years", keyed(k.Name, "x"), k.ID)
			}
		}
		q.expectNoneVisible()
	},
}}
