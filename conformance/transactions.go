package conformance

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// A rule that does not need manyWriters must also work on a single-writer store. While
// its transaction is open it must not write outside it, and it must end the
// transaction soon, since every other writer is blocked.
var txRules = []rule{{
	name:      "transactions/send_follows_the_outcome",
	statement: "A message sent in a transaction is unseen until the commit, and gone after a rollback.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q, tx := t.queue(), t.begin()
		tx.on(q).send("rolled back")
		q.expectQueued()
		tx.rollback()
		q.expectQueued()

		tx = t.begin()
		out := []queue.Outgoing{fullMessage("a"), fullMessage("b"), fullMessage("c")}
		sent := append(tx.on(q).put(out[0]), tx.on(q).put(out[1:]...)...)
		q.expectQueued()
		tx.commit()
		msgs := q.take(3)
		t.sameContents("Read after a commit", msgs, out)
		t.check(msgs[0].ID == sent[0] && msgs[2].ID == sent[2], "Send gave the IDs %v, and Read %v", sent, ids(msgs))
		total := q.metrics().Total
		t.check(total >= 3, "Total is %d after 3 messages were committed", total)
	},
}, {
	name:      "transactions/settling_follows_the_outcome",
	statement: "Read, Delete, Archive and SetVisibility in a transaction take effect with its commit, and not at all after a rollback.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("deleted", "archived", "released", "read and deleted", "read")
		msgs := q.take(3)
		work := func() *txn {
			tx := t.begin()
			in := tx.on(q)
			read := in.take(2)
			t.sameBodies("Read in a transaction", read, []string{"read and deleted", "read"})
			in.remove(msgs[0], read[0])
			in.archive(msgs[1])
			in.release(msgs[2])
			return tx
		}
		q.unchangedBy("a transaction that was rolled back", func() { work().rollback() })
		work().commit()
		t.expectReadCount(q.expectQueued("released", "read")[1], 1)
		q.expectArchived("archived")
		q.expectReads("released")
	},
}, {
	name:      "transactions/see_their_own_work",
	statement: "A transaction sees its own sends and reads, and goes on after an empty Read, a stale receipt or refused input.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q, tx := t.queue(), t.begin()
		in := tx.on(q)
		in.expectNoneVisible()
		in.send("a")
		m := in.expectReads("a")[0]
		in.remove(m)
		t.is(in.Delete(t.ctx, m.Receipt), queue.ErrStaleReceipt, "a second Delete in a transaction")
		_, err := in.Send(t.ctx, queue.Outgoing{Priority: queue.Critical + 1})
		t.is(err, queue.ErrInvalid, "Send of a sixth priority in a transaction")
		in.send("b")
		tx.commit()
		q.expectReads("b")
	},
}, {
	name:      "transactions/use_the_present_time",
	statement: "A delay or lease in a transaction runs from the call, not from the start of the transaction.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q, tx := t.queue(), t.begin()
		in := tx.on(q)
		in.send("leased", "extended")
		extended := in.take(2)
		in.release(extended[0])
		t.sleep(20 * tick)
		before := q.now()
		in.take(1)
		in.hide(forever, extended[1])
		in.put(delayed("delayed", forever))
		tx.commit()
		after := q.now()
		for _, m := range q.expectQueued("leased", "extended", "delayed") {
			t.expectBetween("VisibleAt of "+string(m.Body)+", less its time,", m.VisibleAt.Add(-forever), before, after)
		}
	},
}, {
	name:      "transactions/misuse_is_refused",
	statement: "A transaction of an unknown kind, one that has ended, or a call that cannot join one gives an error and changes nothing.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q, missing := t.populatedQueue(), t.name()
		q.unchangedBy("a misused transaction", func() {
			_, err := q.With(unknownTx{}).SendBatch(t.ctx, plain("strange"))
			t.is(err, queue.ErrInvalid, "Send in a transaction of an unknown kind")
			tx := t.begin()
			_, err = tx.on(q).Purge(t.ctx)
			t.is(err, errors.ErrUnsupported, "Purge in a transaction")
			_, err = t.c.Queue(missing).With(tx.Tx.Tx).SendBatch(t.ctx, plain("lost"))
			t.is(err, queue.ErrNoQueue, "Send to a missing queue in a transaction")
			tx.rollback()
			_, err = tx.on(q).SendBatch(t.ctx, plain("late"))
			t.check(err != nil, "Send succeeded in a transaction that had ended")
		})
	},
}, {
	name:      "transactions/block_nobody",
	statement: "An open transaction that has sent, read and deleted blocks no other sender or reader, nor Metrics or Create.",
	needs:     canTx | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.send("deleted", "read", "free")
		m := q.takeOne()
		tx := t.begin()
		in := tx.on(q)
		in.send("sent")
		in.remove(m)
		t.sameBodies("Read in a transaction", in.take(1), []string{"read"})

		other.send("outside")
		msgs := other.expectReads("free", "outside")
		other.release(msgs[0])
		other.archive(msgs[1])
		other.remove(other.takeOne())
		other.metrics()
		t.create(q.Name())
		second := t.begin()
		second.on(q).send("second")
		second.commit()
		tx.commit()
		q.expectQueued("read", "sent", "second")
	},
}, {
	name:      "transactions/late_commit_is_delivered",
	statement: "A message whose transaction commits after later ones were read is delivered all the same.",
	needs:     canTx | manyWriters,
	run: func(t *ruleRun) {
		q, tx := t.queue(), t.begin()
		tx.on(q).send("late")
		// Keep reading for over a second. A driver's scan cursor may skip a slow commit
		// for up to that long.
		for _, body := range numbered("m", 3) {
			t.sleep(t.stretch(2 * shortWait))
			q.remove(q.sendAndRead(body))
		}
		tx.commit()
		q.expectReads("late")
	},
}, {
	name:      "transactions/blocked_call_ends_with_its_context",
	statement: "A call that waits for a transaction's lock returns when its context ends, and the next call works.",
	needs:     canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		claimed := q.driverRead(1)
		tx := t.begin()
		req := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(claimed...), Visibility: 2 * forever, Tx: tx.Tx.Tx}
		t.expectHeld("SetVisibility in a transaction", true)(t.d.SetVisibility(t.ctx, req))
		ctx, cancel := context.WithTimeout(t.ctx, t.stretch(shortWait/4))
		defer cancel()
		req.Tx = nil
		_, err := t.d.SetVisibility(ctx, req)
		tx.rollback()
		if err != nil {
			t.is(err, context.DeadlineExceeded, "SetVisibility behind a transaction's lock")
		}
		t.expectHeld("Delete", true)(t.d.Delete(t.ctx, q.settleRequest(claimed...)))
	},
}, {
	name:      "transactions/publish_follows_the_outcome",
	statement: "A Publish in a transaction reaches every subscription with the commit, and none after a rollback.",
	needs:     canTx | canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "")
		tx := t.begin()
		tx.publish(topic, "rolled back")
		tx.rollback()
		tx = t.begin()
		tx.publish(topic, "committed")
		subs[0].expectQueued()
		tx.commit()
		for _, q := range subs {
			q.expectReads("committed")
		}
	},
}, {
	name:      "transactions/publish_sees_the_present",
	statement: "A Publish in a transaction sees subscriptions made after that began, blocks no other publisher, and is delivered however late it commits.",
	needs:     canTx | canTopics | manyWriters,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "")
		stays, leaves, joins, unrelated := subs[0], subs[1], t.queue(), t.queue()
		tx := t.begin()
		// On a store with snapshot isolation, these two calls make the transaction take its snapshot.
		tx.on(unrelated).send("m")
		tx.publish(uniqueName(), "m")
		t.subscribe(queue.Subscription{Topic: topic, Queue: joins.Name()})
		t.ok(t.c.Unsubscribe(t.ctx, topic, leaves.Name()), "Unsubscribe")
		tx.publish(topic, "late")
		t.publish(topic, plain("early")...)
		stays.expectReads("early")
		joins.expectReads("early")
		tx.commit()
		stays.expectReads("late")
		joins.expectReads("late")
		leaves.expectQueued()
	},
}}

// unknownTx is a kind of transaction that no driver knows.
type unknownTx struct{}

func (unknownTx) Kind() string { return "conformance.strangeTx" }

// txn is a transaction that is rolled back if the rule leaves it open.
type txn struct {
	Tx
	t     *ruleRun
	ended atomic.Bool
}

func (t *ruleRun) begin() *txn {
	t.check(t.store.Begin != nil, "the driver declares Features.Tx, but Store.Begin is nil")
	open, err := callChecked(t, "Begin", func() (Tx, error) { return t.store.Begin(t.ctx) })
	t.ok(err, "Begin")
	tx := &txn{Tx: open, t: t}
	t.atEnd(func(ctx context.Context) {
		if !tx.ended.Load() {
			// Ignore the error. The rule has already failed, and its cancelled context may
			// have ended the transaction.
			_ = tx.Rollback(ctx)
		}
	})
	return tx
}

func (tx *txn) on(q *fixture) *fixture { return &fixture{q.With(tx.Tx.Tx), q.t} }

func (tx *txn) publish(topic, body string) {
	tx.t.ok(tx.t.c.With(tx.Tx.Tx).Publish(tx.t.ctx, topic, plain(body)...), "Publish in a transaction")
}

func (tx *txn) commit() {
	tx.ended.Store(true)
	tx.t.ok(tx.Commit(tx.t.ctx), "Commit")
}

func (tx *txn) rollback() {
	tx.ended.Store(true)
	tx.t.ok(tx.Rollback(tx.t.ctx), "Rollback")
}
