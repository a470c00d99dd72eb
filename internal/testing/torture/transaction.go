package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// A transaction removes this many messages, and one rival call outside the
	// transaction tries to delete each. The rivals start rivalPause apart, so that the
	// core puts them in different batches.
	rivals     = 8
	rivalPause = 200 * time.Millisecond
	// rivalTimeout is the timeout of every second rival call.
	rivalTimeout = 300 * time.Millisecond
	// transactionTries allows retries, since the server may abort the transaction to break a deadlock,
	// and MongoDB aborts one whose Read loses a race.
	transactionTries = 30
)

// A transaction is one that a worker opened. Its calls' events are
// buffered, because they count only once the transaction has committed.
type transaction struct {
	storeTx
	calls eventBuffer
	// removed lists the messages that were read before the transaction began, and that
	// the transaction deleted or archived.
	removed []queue.Message
}

// An eventBuffer keeps the events of calls that have ended. It is safe for concurrent use.
type eventBuffer struct {
	mu     sync.Mutex
	events []event
}

func (b *eventBuffer) add(e event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.Outcome != begun {
		b.events = append(b.events, e)
	}
}

func (b *eventBuffer) all() []event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.events)
}

// holdRows keeps a transaction open while other calls of the same client wait for its
// rows. It commits if it receives true from commit, and rolls back if it receives
// false.
func (w *worker) holdRows(ctx context.Context, o order, commit <-chan bool) error {
	db, err := w.Pool.open()
	if err != nil {
		return err
	}
	defer func() { _ = db.close() }() // the transaction has its own errors
	q := w.client.Queue(o.Queue)
	var tx *transaction
	for range transactionTries {
		if tx, err = w.begin(ctx, db, q, o.Batch); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	hold := event{Call: callHold, Outcome: begun, Queue: q.Name(), Start: now()}
	for _, e := range tx.calls.all() {
		hold.Messages = append(hold.Messages, e.Messages...)
		if e.Call == callRead {
			hold.ReadStart, hold.ReadEnd = e.Start, e.End
		}
	}
	awaitRivals := w.startRivals(ctx, q, tx.removed)
	w.report(hold)

	select {
	case <-ctx.Done():
		return ctx.Err() // which rolls the transaction back
	case commits := <-commit:
		hold.End = now()
		if commits {
			hold.Outcome, err = succeeded, tx.commit()
		} else {
			hold.Outcome, err = rolledBack, tx.rollBack()
		}
	}
	if err != nil {
		return err
	}
	// Report the transaction's calls before the rivals', since the ledger needs the uses
	// of a receipt in the order in which they took effect.
	for _, e := range slices.Concat(tx.effects(hold.Outcome), awaitRivals(), []event{hold}) {
		w.report(e)
	}
	return nil
}

// begin opens a transaction, and makes every kind of call in it.
func (w *worker) begin(ctx context.Context, db pool, q *queue.Queue, batch int) (_ *transaction, err error) {
	var before []queue.Message
	for len(before) <= rivals {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		before = append(before, w.caller(0).read(ctx, q, 2*w.Visibility)...)
	}
	tx := &transaction{}
	if tx.storeTx, err = db.begin(ctx); err != nil {
		return nil, err
	}
	c, client := caller{w, tx.calls.add}, w.client.With(tx.Tx)
	inTx := client.Queue(q.Name())
	// A MongoDB transaction sees the queue as it was at its first call, so it reads first.
	var read []queue.Message
	readsFirst := w.Pool.MongoURL != ""
	if readsFirst {
		read = c.read(ctx, inTx, w.Visibility)
	}
	tx.removed = before[:rivals]
	c.settle(ctx, inTx, callDelete, before[:rivals/2])
	c.settle(ctx, inTx, callArchive, before[rivals/2:rivals])
	c.settle(ctx, inTx, callRelease, before[rivals:])
	// This Read gets the messages just released, unless others come first in the order.
	// A third of its messages are deleted, a third archived, and the rest stay leased.
	if !readsFirst {
		read = c.read(ctx, inTx, w.Visibility)
	}
	third := len(read) / 3
	c.settle(ctx, inTx, callDelete, read[:third])
	c.settle(ctx, inTx, callArchive, read[third:2*third])
	c.send(ctx, client, batch)
	for _, e := range tx.calls.all() {
		if e.Outcome != succeeded {
			return nil, errors.Join(errors.New(e.Error), tx.rollBack())
		}
	}
	return tx, nil
}

// effects returns the events to report for the transaction's outcome. After a rollback
// that is only the send, marked as rolled back, since the Reads and settle calls must
// have left no trace.
func (tx *transaction) effects(o outcome) []event {
	events := tx.calls.all()
	send := &events[slices.IndexFunc(events, func(e event) bool { return e.Call == callSend })]
	// The messages take their places in their groups at the commit.
	if send.Outcome, send.End = o, now(); o == succeeded {
		return events
	}
	return []event{*send}
}

// startRivals deletes each message in a call of its own, outside the transaction.
// The function that it returns waits for those calls, and returns their events.
func (w *worker) startRivals(ctx context.Context, q *queue.Queue, messages []queue.Message) func() []event {
	var running sync.WaitGroup
	var calls eventBuffer
	for i, m := range messages {
		running.Go(func() {
			ctx := ctx
			if i%2 == 1 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, rivalTimeout)
				defer cancel()
			}
			caller{w, calls.add}.settle(ctx, q, callDelete, []queue.Message{m})
		})
		_ = wait.For(ctx, rivalPause) // the caller notices an ended context
	}
	return func() []event {
		running.Wait()
		return calls.all()
	}
}
