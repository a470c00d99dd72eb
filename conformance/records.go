package conformance

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

const (
	maxRecords     = 250
	maxRecordName  = 128
	maxRecordValue = 256 << 10
)

var recordRules = []rule{{
	name:      "records/swap_compares_versions",
	statement: "A swap creates, replaces or removes a record only if the stored version is exactly the one that it names.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		r := t.queue().records()
		// Neighbouring versions this large are equal as floating-point numbers.
		const big = math.MaxInt64
		first, second, removed := newRecord("r", "first", big), newRecord("r", "second", 1), newRecord("r", "", 2)
		r.expect()
		r.expectSwap(false, first, 1)
		r.expectSwap(false, removed, 1)
		r.expect()
		r.expectSwap(true, first, 0)
		for _, old := range []int64{0, 1, big - 1} {
			r.expectSwap(false, second, old)
			r.expectSwap(false, removed, old)
		}
		r.expect(first)
		r.expectSwap(true, second, big)
		r.expectSwap(false, first, big)
		r.expect(second)
		second.Version = 3
		r.expectSwap(true, second, 1)
		r.expect(second)
		r.expectSwap(true, removed, 3)
		r.expect()
		r.expectSwap(false, first, 3)
		r.expectSwap(true, first, 0)
		r.expect(first)
	},
}, {
	name:      "records/are_exact",
	statement: "A record's name is compared exactly, its value of up to 256 KiB comes back byte for byte, and it belongs to one queue.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		stem := uniqueName()
		r, other := t.create(t.dropAtEnd(stem+"_a")).records(), t.create(t.dropAtEnd(stem+"xa")).records()
		long := strings.Repeat("n", maxRecordName-1)
		want := []driver.Record{{Name: "large", Value: randomBytes(maxRecordValue), Version: 1}, newRecord("zero", "\x00", 1)}
		for _, name := range []string{"a", "A", "a ", " a", "a%", "a_", "ab", "a/b", "a/", "..", "$a.b", `'"\`, "1", "01", long + "a", long + "b"} {
			want = append(want, newRecord(name, "\xff\x00"+name+" ", 1))
		}
		for _, rec := range want {
			rec.Value = bytes.Clone(rec.Value)
			r.expectSwap(true, rec, 0)
			clear(rec.Value)
		}
		for _, rec := range want {
			got := r.list(driver.PeekRequest{Name: rec.Name}).Records
			t.sameRecords("a listing of one record", got, rec)
			clear(got[0].Value)
		}
		t.sameRecords("a listing of a missing record", r.list(driver.PeekRequest{Name: "n"}).Records)
		other.expect()
		other.expectSwap(true, newRecord("a", "other", 1), 0)
		other.expectSwap(true, newRecord("a", "", 2), 1)
		r.expect(want...)
	},
}, {
	name:      "records/all_are_listed",
	statement: "A queue may have 250 records, and one listing returns them all, with the store's clock.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		r, before := q.records(), q.now()
		t.expectBetween("Now, in an empty listing,", r.list(driver.PeekRequest{}).Now, before, q.now())
		want := each(numbered("r", maxRecords), func(name string) driver.Record { return newRecord(name, name, 1) })
		const writers = 5
		t.concurrently(writers, func(i int) {
			for ; i < len(want); i += writers {
				r.expectSwap(true, want[i], 0)
			}
		})
		before = q.now()
		for _, maxAge := range []time.Duration{0, tick} {
			res := r.list(driver.PeekRequest{MaxAge: maxAge})
			t.sameRecords("a listing", res.Records, want...)
			t.expectBetween("Now, in a listing,", res.Now, before.Add(-maxAge), q.now())
		}
	},
}, {
	name:      "records/one_swap_wins",
	statement: "Of the swaps that race for one version, in any process, exactly one is made, and only its messages are stored.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		r := q.records()
		racers := []recordStore{r, r.via(t.peerDriver())}
		var old int64
		var stored []string
		for round := range 9 {
			var wins atomic.Int32
			var won driver.Record
			// Each three rounds create, replace and remove the record.
			removes := round%3 == 2
			t.concurrently(4, func(i int) {
				version := int64(10*round + i + 1)
				rec := newRecord("r", fmt.Sprint(version), version)
				if removes {
					rec.Value = nil
				}
				if racers[i%2].swap(rec, old, fmt.Sprint(version)).Swapped && wins.Add(1) == 1 {
					won = rec
				}
			})
			t.check(wins.Load() == 1, "%d of the swaps from version %d were made", wins.Load(), old)
			stored = append(stored, fmt.Sprint(won.Version))
			if old = won.Version; removes {
				old = 0
				r.expect()
			} else {
				r.expect(won)
			}
		}
		q.expectReads(stored...)
	},
}, {
	name:      "records/swap_commits_with_its_messages",
	statement: "A Send with a swap stores the record and the messages in one commit, or neither.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, peer := t.queue(), t.peerDriver()
		r, other := q.records(), q.via(t.client(peer))
		res := r.swap(newRecord("r", "v", 1), 7, "refused")
		t.check(!res.Swapped && len(res.IDs) == 0, "a swap from a wrong version gave %+v", res)
		q.expectQueued()
		const n = 10
		var sent []int64
		t.expectAtomicTransfer(n, func(i int) {
			sent = append(sent, r.swap(newRecord("r", "v", int64(i+1)), int64(i), fmt.Sprint("m", i)).IDs...)
		}, func() int {
			if got := r.via(peer).list(driver.PeekRequest{}).Records; len(got) > 0 {
				return n - int(got[0].Version)
			}
			return n
		}, func() int { return len(other.queued()) })
		got := ids(q.expectReads(numbered("m", n)...))
		t.check(slices.Equal(got, sent), "Send gave the IDs %v, and Read %v", sent, got)
	},
}, {
	name:      "records/last_as_long_as_their_queue",
	statement: "Create, Purge and a restart leave records alone. Drop removes them, and a missing queue takes none.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, rec := t.queue(), newRecord("r", "v", 1)
		q.records().expectSwap(true, rec, 0)
		q.send("m")
		t.create(q.Name())
		q.purge()
		if t.store.Reopens {
			t.restart(q)
		}
		r := q.records()
		r.expect(rec)
		t.ok(t.peer().Drop(t.ctx, q.Name()), "Drop")
		_, err := t.d.Peek(t.ctx, driver.PeekRequest{Queue: q.Name(), List: driver.ListRecords, Max: 1})
		t.is(err, queue.ErrNoQueue, "a listing of a missing queue's records")
		for _, old := range []int64{0, 1} {
			_, err = t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), Swap: &driver.Swap{Record: newRecord("r", "late", 2), Old: old}})
			t.is(err, queue.ErrNoQueue, "a swap on a missing queue")
		}
		t.create(q.Name())
		r.expect()
		r.expectSwap(false, rec, 1)
		r.expectSwap(true, rec, 0)
	},
}, {
	name:      "records/listing_is_no_older_than_asked",
	statement: "A listing with MaxAge has the client's own changes at once, and those of others once they are that old.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, maxAge := t.queue(), t.stretch(shortWait/2)
		r := q.records()
		cached := func(maxAge time.Duration) []driver.Record { return r.list(driver.PeekRequest{MaxAge: maxAge}).Records }
		t.sameRecords("a listing with MaxAge", cached(forever))
		own, others := newRecord("r", "own", 1), newRecord("r", "other's", 2)
		r.expectSwap(true, own, 0)
		t.sameRecords("a listing with MaxAge, after the client's own swap,", cached(forever), own)
		r.via(t.peerDriver()).expectSwap(true, others, 1)
		t.sleep(maxAge + tick)
		t.sameRecords("a listing with MaxAge, that long after another's swap,", cached(maxAge), others)
		q.drop()
		t.create(q.Name())
		t.sameRecords("a listing with MaxAge, after the client's own Drop,", cached(forever))
	},
}, {
	name:      "records/transaction_holds_none",
	statement: "A transaction lists the committed records, however old it is, and its swap commits by itself unless the store has one writer.",
	needs:     canRecords | canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		r, first, second, third := q.records(), newRecord("r", "first", 1), newRecord("r", "second", 2), newRecord("r", "third", 3)
		r.expectSwap(true, first, 0)
		tx := t.begin()
		in := r
		in.tx = tx.Tx.Tx
		tx.on(q).expectNoneVisible()
		in.expect(first)
		in.expectSwap(false, second, 7)
		in.expectSwap(true, second, 1)
		in.expect(second)
		last := second
		if !t.store.SingleWriter {
			r.via(t.peerDriver()).expectSwap(true, third, 2)
			in.expect(third)
			last = third
		}
		tx.on(q).send("m")
		tx.commit()
		r.expect(last)
		q.expectReads("m")
	},
}}

func newRecord(name, value string, version int64) driver.Record {
	return driver.Record{Name: name, Value: []byte(value), Version: version}
}

// recordStore is a queue's records as one driver sees them. Its methods fail the rule on any error.
type recordStore struct {
	t     *ruleRun
	d     driver.Driver
	queue string
	tx    driver.Tx
}

func (q *fixture) records() recordStore { return recordStore{t: q.t, d: q.t.d, queue: q.Name()} }

func (r recordStore) via(d driver.Driver) recordStore {
	r.d = d
	return r
}

// swap tries to replace the version old, and to send messages in the same commit.
func (r recordStore) swap(rec driver.Record, old int64, bodies ...string) driver.SendResult {
	req := driver.SendRequest{Queue: r.queue, Swap: &driver.Swap{Record: rec, Old: old}, Messages: driverMessages(bodies...), Tx: r.tx}
	res, err := r.d.Send(r.t.ctx, req)
	r.t.ok(err, "a swap")
	return res
}

func (r recordStore) expectSwap(want bool, rec driver.Record, old int64) {
	got := r.swap(rec, old).Swapped
	r.t.check(got == want, "a swap of record %.20q from version %d gave Swapped = %v, want %v", rec.Name, old, got, want)
}

// remove removes a record that must exist.
func (r recordStore) remove(name string) {
	found := r.list(driver.PeekRequest{Name: name}).Records
	r.t.check(len(found) == 1, "a listing of the record %q gave %d records, want 1", name, len(found))
	r.expectSwap(true, newRecord(name, "", 1), found[0].Version)
}

func (r recordStore) list(req driver.PeekRequest) driver.PeekResult {
	req.Queue, req.List, req.Max, req.Tx = r.queue, driver.ListRecords, 1, r.tx
	res, err := r.d.Peek(r.t.ctx, req)
	r.t.ok(err, "a listing of records")
	return res
}

func (r recordStore) expect(want ...driver.Record) {
	r.t.sameRecords("a listing", r.list(driver.PeekRequest{}).Records, want...)
}

// sameRecords compares records in any order.
func (t *ruleRun) sameRecords(what string, got []driver.Record, want ...driver.Record) {
	t.check(len(got) == len(want), "%s gave %d records, want %d", what, len(got), len(want))
	byName := func(a, b driver.Record) int { return cmp.Compare(a.Name, b.Name) }
	want = slices.SortedFunc(slices.Values(want), byName)
	for i, g := range slices.SortedFunc(slices.Values(got), byName) {
		w := want[i]
		t.check(g.Name == w.Name && g.Version == w.Version && bytes.Equal(g.Value, w.Value),
			"%s gave the record %q = %.30q (%d bytes) in version %d, want %q = %.30q (%d bytes) in version %d",
			what, g.Name, g.Value, len(g.Value), g.Version, w.Name, w.Value, len(w.Value), w.Version)
	}
}
