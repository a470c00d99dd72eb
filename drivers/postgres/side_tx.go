package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// transaction is the caller's transaction or one of the driver's own, for a call that
// changes both messages and side tables.
type transaction struct {
	store *store
	sideConn
	// caller is nil in a transaction of the driver's own.
	caller driver.Tx
	noWait bool
	// changed says that messages were inserted or deleted.
	changed bool
	// visible counts, for each queue, the messages that the commit makes visible.
	visible map[string]int
}

// inTransaction runs work in the caller's transaction, or else in its own. Its own is
// repeated after a lock timeout, or with noWait fails with a [driver.LockedError].
func (s *store) inTransaction(ctx context.Context, caller driver.Tx, noWait bool, work func(*transaction) error) error {
	if caller != nil {
		return s.inCallersTransaction(ctx, caller, work)
	}
	lockWait := usualLockWait
	if noWait {
		lockWait = shortLockWait
	}
	for retry := s.newLockRetry(); ; lockWait = shortLockWait {
		failure := s.tryTransaction(ctx, lockWait, noWait, work)
		if !lockTimedOut(failure) {
			return failure
		}
		if noWait {
			return &driver.LockedError{}
		}
		if err := retry.pause(ctx, failure); err != nil {
			return err
		}
	}
}

// tryTransaction makes one attempt at a transaction of the driver's own.
func (s *store) tryTransaction(ctx context.Context, lockWait time.Duration, noWait bool, work func(*transaction) error) error {
	tx := &transaction{store: s, noWait: noWait, visible: map[string]int{}}
	err := s.runPipeline(ctx, lockWait, func(p *pipeline) error {
		tx.run = func(st statement) error { return p.run(ctx, st) }
		tx.later = func(st statement) error {
			p.later(st)
			return nil
		}
		return work(tx)
	})
	if err == nil {
		tx.notifyVisible()
	}
	return err
}

// notifyVisible follows the commit of a transaction of the driver's own.
func (tx *transaction) notifyVisible() {
	for queue, messages := range tx.visible {
		tx.store.notify(messages, queue)
	}
}

// abortSQL makes a transaction fail.
const abortSQL = `DO 'BEGIN RAISE EXCEPTION ''oneq: a call failed halfway, so the transaction cannot commit''; END'`

// inCallersTransaction sets no savepoint, because more than 64 that write in one
// transaction slow the whole server down. An error from the server aborts the transaction.
// After any other error it is aborted here, if the caller could commit half of the work.
func (s *store) inCallersTransaction(ctx context.Context, caller driver.Tx, work func(*transaction) error) error {
	tx := &transaction{store: s, caller: caller, visible: map[string]int{}}
	tx.run = func(st statement) error { return runInTx(ctx, caller, st) }
	tx.later = tx.run
	err := work(tx)
	if err != nil && tx.changed {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if pgcheck.Code(runInTx(ctx, caller, statement{sql: abortSQL})) == pgcheck.RaiseException {
			return errors.Join(err, errors.New("the transaction is aborted"))
		}
	}
	return err
}

// keepTableSQL is a condition that is always true. It locks the queue's table against Drop,
// before the statement takes its snapshot.
const keepTableSQL = `NOT EXISTS (SELECT FROM ONLY {queue} WHERE false)`

var queueIDCheckSQL = `SELECT coalesce((` + sideConfig.QueueID("$1::text") + `), 0) WHERE ` + keepTableSQL

// tableCheckSQL replaces queueIDCheckSQL in the caller's transaction, whose snapshot may be
// older than the queue's row in pgmq.meta.
const tableCheckSQL = `SELECT to_regclass($1::text)::oid::int8 WHERE ` + keepTableSQL + ` AND ` + ownDatabaseSQL

// open returns the transaction's view of one queue. It makes sure that t is the queue's
// present table and stays so, or side rows could be written under a former queue's ID. In
// a transaction of the driver's own that costs no round trip, and the next statement
// fails with errOutdated.
func (tx *transaction) open(ctx context.Context, t *table) (queue *sidetable.Tx, err error) {
	s := tx.store
	if tx.caller != nil {
		t, err = s.presentTable(ctx, tx.caller, t)
	} else {
		err = tx.later(statement{sql: t.sql(queueIDCheckSQL), args: []any{t.name}, scan: func(r row) error {
			var id int64
			if err := r.Scan(&id); err != nil || id == t.id {
				return err
			}
			s.queues.Delete(t.name)
			return errOutdated
		}})
	}
	if err != nil {
		return nil, err
	}
	queue = &sidetable.Tx{
		Tables: s.side, Conn: tx.sideConn,
		Queue: t.name, QueueID: t.id, InCallerTx: tx.caller != nil, NoWait: tx.noWait,
	}
	queue.Messages = messages{tx, t, &queue.EnqueuedAt}
	return queue, nil
}

// presentTable locks a queue's table in the caller's transaction. It returns t, unless the
// queue was created again since t was loaded.
func (s *store) presentTable(ctx context.Context, caller driver.Tx, t *table) (*table, error) {
	var oid int64
	err := s.run(ctx, caller, statement{sql: t.sql(tableCheckSQL), args: []any{inPgmq(t.queue)}, scan: into(&oid)})
	if err != nil || oid == t.oid {
		return t, err
	}
	s.queues.Delete(t.name)
	return s.table(ctx, caller, t.name)
}
