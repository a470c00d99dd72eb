package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var receiptRules = []rule{{
	name:      "receipts/delete_removes",
	statement: "Delete removes the messages that it names for good, and no others.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a", "b", "c", "d")
		msgs := q.take(3)
		q.release(msgs[0])
		q.remove(msgs[2], msgs[0])
		q.expectQueued("b", "d")
		q.expectArchived()
		q.expectReads("d")
	},
}, {
	name:      "receipts/survive_set_visibility",
	statement: "SetVisibility extends, shortens or ends a lease from now, and the receipt still holds.",
	run: func(t *ruleRun) {
		q := t.queue()
		m := q.sendAndRead("m")
		for _, d := range []time.Duration{3 * forever, 3 * forever, 2 * forever, 0, 0, forever} {
			before := q.now()
			q.hide(d, m)
			t.expectBetween("VisibleAt less the new visibility time", q.expectQueued("m")[0].VisibleAt.Add(-d), before, q.now())
		}
		q.expectNoneVisible()
		q.remove(m)
		q.expectQueued()
	},
}, {
	name:      "receipts/hold_past_the_lease",
	statement: "A receipt holds after the visibility time is over, as long as nobody has read the message again.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("deleted", "archived", "extended")
		msgs := q.take(3)
		q.hide(tick, msgs...)
		q.waitUntil(q.now().Add(tick))
		q.remove(msgs[0])
		q.archive(msgs[1])
		q.hide(forever, msgs[2])
		q.expectNoneVisible()
		q.expectQueued("extended")
		q.expectArchived("archived")
	},
}, {
	name:      "receipts/stale_after_another_read",
	statement: "Once a message is read again, the earlier receipt changes nothing and gives ErrStaleReceipt.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.send("m")
		first := q.lease(1, tick)[0]
		second := other.awaitMessage()
		q.expectStale(first.Receipt, "from before another Read")
		other.release(second)
		q.expectStale(first.Receipt, "from before another Read, since released,")
		other.remove(second)
	},
}, {
	name:      "receipts/stale_once_gone",
	statement: "The receipt of a message that was deleted, archived or purged is stale.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("deleted", "archived", "purged")
		msgs := q.take(3)
		q.remove(msgs[0])
		q.expectStale(msgs[0].Receipt, "of a deleted message")
		q.archive(msgs[1])
		q.expectStale(msgs[1].Receipt, "of an archived message")
		q.purge()
		q.send("x", "y", "z")
		q.take(3)
		q.expectStale(msgs[2].Receipt, "of a purged message")
	},
}, {
	name:      "receipts/stale_after_recreation",
	statement: "A receipt does not match a message of a queue that was dropped and made again.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.send("m")
		old := other.takeOne()
		q.drop()
		t.create(q.Name())
		fresh := q.sendAndRead("m")
		q.expectStale(old.Receipt, "from before a Drop")
		other.expectStale(old.Receipt, "from before another client's Drop")
		other.remove(fresh)
	},
}, {
	name:      "receipts/stale_on_another_queue",
	statement: "A receipt matches no message of another queue.",
	run: func(t *ruleRun) {
		a, b := t.queue(), t.queue()
		ma, mb := a.sendAndRead("m"), b.sendAndRead("m")
		a.unchangedBy("a call on another queue", func() { b.expectStale(ma.Receipt, "of another queue") })
		a.release(ma)
		b.release(mb)
		la := a.driverRead(1)
		b.driverRead(1)
		t.expectHeld("Delete with a lease of another queue", false)(t.d.Delete(t.ctx, b.settleRequest(la...)))
		a.expectQueued("m")
		b.expectQueued("m")
	},
}, {
	name:      "receipts/any_lease_may_be_stale",
	statement: "A lease that differs from the right one in any field, by any value, is stale and no error.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		good := q.driverRead(1)[0].Lease
		wrong := slices.Repeat([]driver.Lease{good}, 7)
		wrong[0].ID, wrong[1].ID, wrong[2].ID = math.MinInt64, math.MaxInt64, good.ID+1<<32
		wrong[3].ReadCount, wrong[4].ReadCount = 0, math.MaxInt32
		wrong[5].Token, wrong[6].Token = good.Token^1<<63, ^good.Token
		q.unchangedBy("a wrong lease", func() {
			for _, l := range wrong {
				req := driver.SettleRequest{Queue: q.Name(), Leases: []driver.Lease{l}}
				with := fmt.Sprintf(" with %+v in place of %+v", l, good)
				t.expectHeld("SetVisibility"+with, false)(t.d.SetVisibility(t.ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases}))
				t.expectHeld("Unread"+with, false)(t.d.Unread(t.ctx, req))
				t.expectHeld("Archive"+with, false)(t.d.Archive(t.ctx, req))
				t.expectHeld("Delete"+with, false)(t.d.Delete(t.ctx, req))
			}
		})
	},
}, {
	name:      "receipts/survive_restart",
	statement: "After a restart a good receipt is still good, and a stale one still stale.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		q := t.queue()
		stale := q.sendAndRead("m")
		q.release(stale)
		good := q.takeOne()
		t.restart(q)
		q.expectStale(stale.Receipt, "that was stale before a restart")
		q.release(good)
		t.restart(q)
		last := q.takeOne()
		q.expectStale(stale.Receipt, "that was stale before a restart")
		q.expectStale(good.Receipt, "from before a restart and another Read")
		q.remove(last)
	},
}, {
	name:      "receipts/travel_as_text",
	statement: "A receipt's text form works in another process.",
	run: func(t *ruleRun) {
		q := t.queue()
		m := q.sendAndRead("m")
		parsed, err := queue.ParseReceipt(m.Receipt.String())
		t.ok(err, "ParseReceipt")
		t.check(parsed == m.Receipt, "the receipt %v was parsed as %v", m.Receipt, parsed)
		t.ok(q.via(t.peer()).Delete(t.ctx, parsed), "Delete in another client")
		q.expectQueued()
	},
}, {
	name:      "receipts/batch_names_the_stale",
	statement: "In a batch the good receipts take effect, and the error names exactly the others.",
	run: func(t *ruleRun) {
		for _, s := range settlers {
			q := t.queue()
			q.send("a", "b", "c", "d", "e")
			msgs := q.take(5)
			q.remove(msgs[0])
			q.release(msgs[3])
			q.takeOne()
			r := receipts(msgs)
			err := s.call(q, r[4], r[0], r[3], r[1], r[2])
			var stale *queue.StaleError
			t.check(errors.As(err, &stale), "%s with two stale receipts gave the error %v, want a *StaleError", s.name, err)
			t.check(len(stale.Receipts) == 2 && slices.Contains(stale.Receipts, r[0]) && slices.Contains(stale.Receipts, r[3]),
				"%s called %v stale, want %v and %v", s.name, stale.Receipts, r[0], r[3])
			m := q.metrics()
			t.check(m.InFlight == 1, "%d messages are in flight after %s, want only the one that was read again", m.InFlight, s.name)
		}
	},
}, {
	name:      "receipts/delete_or_read_wins",
	statement: "When a late Delete races a new Read, exactly one of them gets the message.",
	run: func(t *ruleRun) {
		const rounds, perRound = 20, 50
		q := t.queue()
		other := t.peerDriver()
		for round := range rounds {
			// Every other round uses a single message, where the two calls are most likely to collide.
			n := 1 + round%2*(2*perRound-2)
			q.send(numbered(uniqueName(), n)...)
			msgs := q.driverRead(n)
			q.driverRelease(msgs...)
			var deleted driver.SettleResult
			var read driver.ReadResult
			var errs [2]error
			t.concurrently(2, func(i int) {
				if i == 0 {
					deleted, errs[i] = t.d.Delete(t.ctx, q.settleRequest(msgs...))
				} else {
					read, errs[i] = other.Read(t.ctx, driver.ReadRequest{Queue: q.Name(), Max: n, Visibility: forever})
				}
			})
			t.ok(errors.Join(errs[:]...), "a racing Delete or Read")
			for i, m := range msgs {
				reread := slices.ContainsFunc(read.Messages, func(r driver.Message) bool { return r.ID == m.ID })
				t.check(reread != deleted.Held[i], "for message %d, Delete won: %v, and Read won: %v", m.ID, deleted.Held[i], reread)
			}
			left := q.purge()
			t.check(left == int64(len(read.Messages)), "Read won %d messages, but %d were left", len(read.Messages), left)
		}
	},
}, {
	name:      "receipts/settle_once",
	statement: "When overlapping batches settle the same leases at once, all return and each lease holds for just one.",
	run: func(t *ruleRun) {
		const n = 30
		q := t.queue()
		other := t.peerDriver()
		var archived int
		for range 4 {
			q.send(numbered(uniqueName(), n)...)
			forward := q.settleRequest(q.driverRead(n)...)
			backward := driver.SettleRequest{Queue: q.Name(), Leases: slices.Clone(forward.Leases)}
			slices.Reverse(backward.Leases)
			var res [3]driver.SettleResult
			var errs [3]error
			t.concurrently(3, func(i int) {
				switch i {
				case 0:
					res[i], errs[i] = t.d.Delete(t.ctx, forward)
				case 1:
					res[i], errs[i] = other.Delete(t.ctx, backward)
				default:
					res[i], errs[i] = other.Archive(t.ctx, forward)
				}
			})
			t.ok(errors.Join(errs[:]...), "an overlapping Delete or Archive")
			for i := range n {
				held := []bool{res[0].Held[i], res[1].Held[n-1-i], res[2].Held[i]}
				t.check(countTrue(held) == 1, "one lease held as %v for two Deletes and an Archive", held)
			}
			archived += countTrue(res[2].Held)
		}
		q.expectQueued()
		got := len(q.archived())
		t.check(got == archived, "Archive won %d messages, and the archive has %d", archived, got)
	},
}}

func countTrue(list []bool) (n int) {
	for _, b := range list {
		if b {
			n++
		}
	}
	return n
}

// settler is one of the calls that take receipts.
type settler struct {
	name string
	call func(q *fixture, r ...queue.Receipt) error
}

var settlers = []settler{
	{"Delete", func(q *fixture, r ...queue.Receipt) error { return q.Delete(q.t.ctx, r...) }},
	{"Archive", func(q *fixture, r ...queue.Receipt) error { return q.Archive(q.t.ctx, r...) }},
	{"SetVisibility", func(q *fixture, r ...queue.Receipt) error { return q.SetVisibility(q.t.ctx, 0, r...) }},
}

// expectStale checks that every call finds the receipt stale and changes nothing.
func (q *fixture) expectStale(r queue.Receipt, which string) {
	q.unchangedBy("a receipt "+which, func() {
		for _, s := range settlers {
			q.t.is(s.call(q, r), queue.ErrStaleReceipt, s.name+" with a receipt "+which)
		}
	})
}
