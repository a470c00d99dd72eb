package conformance

import (
	"errors"
	"slices"
	"sync"

	"github.com/oneq-go/queue/driver"
)

var lockRules = []rule{{
	name:      "transactions/no_wait_names_the_locked",
	statement: "With NoWait, a call that meets a transaction's lock changes nothing, and its LockedError names the locked messages only.",
	needs:     canTx | canNoWait | manyWriters,
	run: func(t *ruleRun) {
		q, to := t.queue(), t.queue()
		q.send("free", "locked", "free too")
		msgs := q.driverRead(3)
		tx := t.begin()
		held := q.settleRequest(msgs[1])
		held.Tx = tx.Tx.Tx
		t.expectHeld("Delete in a transaction", true)(t.d.Delete(t.ctx, held))

		req := q.settleRequest(msgs...)
		req.NoWait = true
		refused := func(method string) func(driver.SettleResult, error) {
			return func(_ driver.SettleResult, err error) {
				locked, ok := errors.AsType[*driver.LockedError](err)
				t.check(ok, "%s of a locked message gave the error %v, want a LockedError", method, err)
				t.check(slices.Equal(locked.IDs, []int64{msgs[1].ID}), "%s names %v as locked, want only %d", method, locked.IDs, msgs[1].ID)
			}
		}
		q.unchangedBy("a call that met a lock", func() {
			refused("Delete")(t.d.Delete(t.ctx, req))
			refused("Archive")(t.d.Archive(t.ctx, req))
			refused("Unread")(t.d.Unread(t.ctx, req))
			refused("SetVisibility")(t.d.SetVisibility(t.ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases, NoWait: true}))
			if t.d.Features().Move {
				refused("Move")(t.d.Move(t.ctx, driver.MoveRequest{Queue: req.Queue, Leases: req.Leases, To: to.Name(), Messages: driverMessages("a", "b", "c"), NoWait: true}))
			}
		})
		to.expectQueued()
		tx.rollback()
	},
}, {
	name:      "transactions/locked_message_delays_no_other",
	statement: "Of many concurrent Deletes, only the one whose message a transaction holds waits for it, and it succeeds after a rollback.",
	needs:     canTx | canNoWait | manyWriters,
	run: func(t *ruleRun) {
		const callers, blocked = 41, 20
		q := t.queue()
		q.send(numbered("m", callers)...)
		msgs := q.take(callers)
		tx := t.begin()
		tx.on(q).remove(msgs[blocked])
		var others sync.WaitGroup
		others.Add(callers - 1)
		all := t.spawn(func() {
			t.concurrently(callers, func(i int) {
				if i != blocked {
					defer others.Done()
				}
				q.remove(msgs[i])
			})
		})
		t.await("the Deletes of messages that are not locked", t.spawn(others.Wait))
		q.expectQueued(string(msgs[blocked].Body))
		tx.rollback()
		t.await("the Delete of a message that was locked", all)
		q.expectQueued()
	},
}}
