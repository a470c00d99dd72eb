package conformance

import (
	"time"

	"github.com/oneq-go/queue"
)

var groupTxRules = []rule{{
	name:      "groups/follow_the_transaction",
	statement: "A transaction's sends and settling change a group with its commit, and not at all after a rollback. The same client's next Read finds the new head.",
	needs:     canGroups | canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.join("a1", "a2", "a3", "b1", "b2", "c1", "c2", "c3")
		heads := q.take(2)
		work := func() *txn {
			tx := t.begin()
			in := tx.on(q)
			in.join("a4", "d1", "d2")
			in.remove(heads[0])
			in.archive(heads[1])
			in.cancel(sent[2], sent[5])
			in.reschedule(forever, sent[7])
			return tx
		}
		q.unchangedBy("a transaction that was rolled back", func() { work().rollback() })
		q.release(q.expectReads("c1")...)
		work().commit()
		q.remove(q.expectReadsInAnyOrder("a2", "b2", "c2", "d1")...)
		q.remove(q.expectReadsInAnyOrder("a4", "d2")...)
		q.expectNoneVisible()
		q.expectQueued("c3")
	},
}, {
	name:      "groups/advance_for_other_clients",
	statement: "After a transaction's commit, any client finds the new head, even if the client that committed is gone. So does a Read in a transaction.",
	needs:     canGroups | canTx,
	run: func(t *ruleRun) {
		q, writer := t.queue(), t.peer()
		q.expectNoneVisible()
		var got []queue.Message
		waiting := t.spawn(func() {
			var err error
			got, err = q.Read(t.ctx, queue.ReadOptions{Max: 10, Visibility: forever, Wait: forever})
			t.ok(err, "a Read that waits")
		})
		tx := t.begin()
		tx.on(q.via(writer)).join("a1", "a2", "a3")
		tx.commit()
		t.await("a Read to get the message of another client's transaction", waiting)
		t.sameBodies("a Read that waits", got, []string{"a1"})
		tx = t.begin()
		tx.on(q.via(writer)).remove(got...)
		tx.commit()
		t.ok(writer.Close(), "Close")
		for _, want := range []string{"a2", "a3"} {
			t.eventually("a Read in a transaction to get the next message", func() bool {
				tx := t.begin()
				defer tx.commit()
				got = tx.on(q).read(10, forever)
				tx.on(q).remove(got...)
				return len(got) > 0
			})
			t.sameBodies("Read in a transaction", got, []string{want})
		}
	},
}, {
	name:      "groups/open_transaction_blocks_nobody",
	statement: "An open transaction that has sent to a group or deleted its head blocks no other sender or reader of that group.",
	needs:     canGroups | canTx | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.join("a1", "b1")
		heads := q.take(2)
		tx := t.begin()
		tx.on(q).join("a2", "c1")
		tx.on(q).remove(heads[1])

		other.join("a3", "b2", "c2")
		other.remove(heads[0])
		other.remove(other.expectReadsInAnyOrder("a3", "c2")...)
		q.runDriverUpkeep()
		second := t.begin()
		second.on(q).join("a4", "b3")
		second.commit()
		q.remove(q.expectReads("a4")...)
		tx.commit()
		q.remove(q.expectReadsInAnyOrder("a2", "b2", "c1")...)
		q.expectOneByOne("b3")
	},
}, {
	name:      "groups/late_commit_makes_no_second_head",
	statement: "A message with a lower ID that commits late waits for the head, and then goes before later followers.",
	needs:     canGroups | canTx | manyWriters,
	run: func(t *ruleRun) {
		q, tx := t.queue(), t.begin()
		tx.on(q).join("a1")
		q.join("a2", "a3")
		head := q.expectReads("a2")[0]
		tx.commit()
		q.runDriverUpkeep()
		q.expectNoneVisible()
		q.release(head)
		q.expectOneByOne("a2", "a1", "a3")
	},
}, {
	name:      "groups/locked_follower_keeps_its_turn",
	statement: "If a transaction holds a follower when its turn comes, the head's Delete does not wait, and no later message overtakes the follower.",
	needs:     canGroups | canTx | manyWriters,
	run: func(t *ruleRun) {
		q := t.queue()
		sent := q.join("a1", "a2", "a3", "a4", "a5")
		head := q.takeOne()
		for i, end := range []func(*txn){(*txn).rollback, (*txn).commit} {
			tx := t.begin()
			tx.on(q).cancel(sent[i+1])
			q.remove(head)
			q.expectNoneVisible()
			end(tx)
			head = q.expectNext([]string{"a2", "a4"}[i], time.Time{})
		}
		q.remove(head)
		q.expectOneByOne("a5")
	},
}, {
	name:      "groups/cancel_in_a_transaction_waits_too",
	statement: "After Cancel of a running head in a transaction, its group waits until the lease has run out.",
	needs:     canGroups | canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		q.join("a1", "a2", "b1", "b2")
		long, short := q.takeOne(), q.lease(1, t.stretch(shortWait))[0]
		tx := t.begin()
		tx.on(q).cancel(long.ID, short.ID)
		tx.commit()
		q.expectNext("b2", short.VisibleAt)
	},
}, {
	name:      "groups/racing_transactions_strand_nothing",
	statement: "When a send races the Delete of its group's last message, and either or both are in transactions, the message is delivered.",
	needs:     canGroups | canTx | manyWriters,
	run: func(t *ruleRun) {
		q, names := t.queue(), []string{"a", "b", "c"}
		q.join(names...)
		heads := q.take(len(names))
		for range 20 {
			t.concurrently(2*len(names), func(i int) {
				g, sends, on := i/2, i%2 == 0, q
				// The first group sends in a transaction, the second deletes in one, and the third does both.
				if g == 2 || g == i%2 {
					tx := t.begin()
					defer tx.commit()
					on = tx.on(q)
				}
				if sends {
					on.join(names[g])
				} else {
					on.remove(heads[g])
				}
			})
			heads = q.expectHeadsSoon(names)
		}
	},
}, {
	name:      "groups/publish_follows_the_transaction",
	statement: "Keys and groups of a Publish in a transaction take effect in each queue with the commit, and not after a rollback.",
	needs:     canGroups | canKeys | canTx | canTopics,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "")
		subs[0].put(inGroup("a0", keyed("k", "")))
		for _, end := range []func(*txn){(*txn).rollback, (*txn).commit} {
			tx := t.begin()
			err := t.c.With(tx.Tx.Tx).Publish(t.ctx, topic, inGroup("a1", keyed("k", "")), inGroup("a2", windowed("w", "", forever)))
			t.ok(err, "Publish in a transaction")
			end(tx)
		}
		subs[0].expectOneByOne("a0", "a2")
		subs[1].expectOneByOne("a1", "a2")
	},
}}
