package conformance

import (
	"errors"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var keyTxRules = []rule{{
	name:      "keys/follow_the_transaction",
	statement: "A key that a transaction takes, replaces or frees changes with its commit, and not at all after a rollback.",
	needs:     canKeys | canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.put(keyed("freed", "freed"), keyed("held", "held"), replacing("r", "replaced"))
		running := q.takeOne()
		work := func() (*txn, int64) {
			tx := t.begin()
			in := tx.on(q)
			id := in.expectStored("in a transaction", windowed("taken", "taken", forever))
			in.expectDuplicate("in the holder's transaction", keyed("taken", "x"), id)
			in.expectDuplicate("in a transaction", keyed("held", "x"), sent[1])
			in.put(replacing("r", "x"))
			in.put(replacing("r", "replacement"))
			in.remove(running)
			in.expectStored("after a Delete in the transaction", keyed("freed", "again"))
			return tx, id
		}
		q.unchangedBy("a transaction that was rolled back", func() {
			tx, _ := work()
			tx.rollback()
		})
		q.expectKeys(10, "freed", "held", "r")
		q.expectDuplicate("after a rollback", keyed("freed", "x"), sent[0])
		tx, id := work()
		tx.commit()
		q.expectDuplicate("after the commit", keyed("taken", "x"), id)
		q.expectReads("held", "taken", "replacement", "again")
	},
}, {
	name:      "keys/first_use_may_be_in_a_transaction",
	statement: "A store's first key and first group may be sent in a transaction, and work after a rollback as after a commit.",
	setup:     unopenedStore,
	run: func(t *ruleRun) {
		t.c, t.d = t.connect(t.store)
		if lack := (canKeys | canGroups | canTx).lacking(t.store, t.d.Features()); lack != "" {
			t.skipWithout(lack)
		}
		q, out := t.queue(), grouped("a1", "a2")
		out[0].Key = "k"
		for _, end := range []func(*txn){(*txn).rollback, (*txn).commit} {
			tx := t.begin()
			tx.on(q).send("plain")
			tx.on(q).put(out...)
			end(tx)
		}
		msgs := q.expectReads("plain", "a1")
		q.expectDuplicate("after the commit", out[0], msgs[1].ID)
		q.remove(msgs...)
		q.expectReads("a2")
	},
}, {
	name:      "keys/second_sender_waits_for_the_outcome",
	statement: "A send of a key that an open transaction has taken waits, and is a duplicate only if that commits. It delays no other send.",
	needs:     canKeys | canTx | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		// The first round's key is new. The second's was used before, and is free again.
		for _, commit := range []bool{false, true} {
			tx := t.begin()
			first := tx.on(q).expectStored("in a transaction", keyed("k", "first"))
			var second queue.Sent
			waiting := t.spawn(func() { second = q.sendKeyed(keyed("k", "second"))[0] })
			t.sleep(t.stretch(shortWait / 4))
			t.await("sends of other keys", t.spawn(func() {
				others := keyedByBody("", "j", "k ", "l")
				t.concurrently(len(others), func(i int) { q.put(others[i]) })
				q.remove(q.take(len(others))...)
			}))
			t.check(!closed(waiting), "a send returned while an open transaction had its key")
			if commit {
				tx.commit()
				t.await("the second sender", waiting)
				t.check(second == queue.Sent{ID: first, Duplicate: true}, "after the commit of message %d, the second sender got %+v", first, second)
				q.expectReads("first")
			} else {
				tx.rollback()
				t.await("the second sender", waiting)
				t.check(!second.Duplicate, "a send was called a duplicate of one that was rolled back")
				q.remove(q.awaitMessage())
			}
		}
	},
}, {
	name:      "keys/two_transactions_store_one",
	statement: "If two transactions send one key, one message is stored whatever becomes of the first. The second may fail with the store's conflict error.",
	needs:     canKeys | canTx | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(dueLater(keyed("other", "other")))
		for key, commit := range map[string]bool{"committed": true, "rolled back": false} {
			first, second := t.begin(), t.begin()
			// On a store with snapshot isolation, this makes the second transaction take its snapshot.
			second.on(q).expectNoneVisible()
			first.on(q).put(keyed(key, "first"))
			waiting := t.spawn(func() { second.sendOrRetry(q, keyed(key, "second")) })
			t.sleep(t.stretch(shortWait / 4))
			want := "first"
			if commit {
				first.commit()
			} else {
				first.rollback()
				want = "second"
			}
			t.await("the second transaction", waiting)
			q.expectQueued("other", want)
			q.remove(q.awaitMessage())
		}
	},
}, {
	name:      "keys/transaction_sees_the_present",
	statement: "However old a transaction is, a key that was taken since it began is held, and one that was freed is free.",
	needs:     canKeys | canTx | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(keyed("freed", "freed"), replacing("read", "read"))
		old := q.take(1)
		out := []queue.Outgoing{keyed("freed", "again"), replacing("read", "after"), keyed("taken", "x")}
		txs := each(out, func(queue.Outgoing) *txn {
			tx := t.begin()
			// On a store with snapshot isolation, this makes the transaction take its snapshot.
			tx.on(q).get(old[0].ID)
			return tx
		})
		running := q.takeOne()
		q.remove(old...)
		q.put(keyed("taken", "taken"))
		for i, tx := range txs {
			tx.sendOrRetry(q, out[i])
		}
		q.remove(running)
		q.expectQueued("taken", "again", "after")
	},
}, {
	name:      "keys/no_wait_reports_the_lock",
	statement: "With NoWait, a Send or Publish of a key that an open transaction has taken fails with a LockedError, and stores nothing.",
	needs:     canKeys | canTx | canNoWait | manyWriters,
	run: func(t *ruleRun) {
		q, topic := t.queue(), uniqueName()
		if t.d.Features().Topics {
			t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()})
		}
		tx := t.begin()
		tx.on(q).put(keyed("locked", "m"))
		req := publishToAll(topic, "free", "locked")
		req.NoWait = true
		for i, m := range req.Messages {
			req.Messages[i].Key = &driver.Key{Name: string(m.Body)}
		}
		_, err := t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), Messages: req.Messages, NoWait: true})
		t.check(errors.As(err, new(*driver.LockedError)), "Send of a locked key gave the error %v, want a LockedError", err)
		if t.d.Features().Topics {
			_, err = t.d.Publish(t.ctx, req)
			t.check(errors.As(err, new(*driver.LockedError)), "Publish of a locked key gave the error %v, want a LockedError", err)
		}
		tx.rollback()
		q.put(keyedByBody("free", "locked")...)
		q.expectReads("free", "locked")
	},
}}

// sendOrRetry sends messages with keys and commits, as [txn.commitOrRetry] does.
func (tx *txn) sendOrRetry(q *fixture, out ...queue.Outgoing) {
	tx.commitOrRetry("Send in a transaction", func(tx *txn) error {
		_, err := tx.on(q).SendBatch(tx.t.ctx, out)
		return err
	})
}

// commitOrRetry makes a call that takes keys, and commits. If the store reports a conflict, it rolls
// back and makes the call in a new transaction, as a program would. That can conflict too, until
// the other writer's outcome is visible.
func (tx *txn) commitOrRetry(what string, call func(*txn) error) {
	const retries = 5
	err := call(tx)
	for try := 0; err != nil && try < retries; try++ {
		tx.ended.Store(true)
		_ = tx.Rollback(tx.t.ctx) // The store may have ended the transaction already.
		tx.t.sleep(time.Duration(try) * tx.t.stretch(shortWait))
		tx = tx.t.begin()
		err = call(tx)
	}
	tx.t.ok(err, what)
	tx.commit()
}
