package jeus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

// session is the store as one connection or transaction sees it.
type session struct {
	*store
	conn sqldb.Querier
	// callers says that this is the caller's transaction, which may stay open
	// for long, and so must lock nothing that others need.
	callers bool
	// querySuffix ends each query.
	querySuffix string
	// neverWaits says that the session holds SQLite's write lock.
	neverWaits bool
}

// look runs work that only reads, in the caller's transaction or in none.
func (s *store) look(ctx context.Context, tx driver.Tx, work func(*session) error) error {
	run := func() error {
		return s.runner(nil).Auto(ctx, tx, func(conn sqldb.Querier) error {
			return work(&session{store: s, conn: conn, callers: tx != nil})
		})
	}
	if tx != nil {
		return s.endIfRolledBack(ctx, tx, run())
	}
	return whileLocked(ctx, run)
}

// call describes a transaction that writes.
type call struct {
	// tx is the caller's transaction, or nil for a new one.
	tx driver.Tx
	// queues are the queues whose gates to pass.
	queues []string
	// patience is above zero to shut the gate of the one queue, and is then the
	// longest wait for those who are inside.
	patience time.Duration
	// stores says that the error must tell whether nothing was stored.
	stores bool
}

// write runs work in a transaction, and gives it those of the call's queues
// that exist. Work may run more than once, and must set its results afresh.
func (s *store) write(ctx context.Context, c call, work func(*session, destinations) error) error {
	runner := s.runner(s.opening(c))
	transact := runner.Tx
	if c.stores {
		transact = runner.StoreTx
	}
	run := func() error {
		return transact(ctx, c.tx, func(conn sqldb.Querier) error {
			session := &session{store: s, conn: conn, callers: c.tx != nil}
			queues, err := session.enter(ctx, c)
			if err != nil {
				return err
			}
			return work(session, queues)
		})
	}
	if c.tx != nil {
		return s.endIfRolledBack(ctx, c.tx, run())
	}
	if s.gate != writeLock {
		return run()
	}
	if err := s.writers.join(ctx); err != nil {
		return err
	}
	defer s.writers.leave()
	return whileLocked(ctx, run)
}

// whole undoes a change of several statements if it fails in a transaction that
// its caller may still commit. On PostgreSQL the failure ends that transaction.
func (s *session) whole(ctx context.Context, change func() error) error {
	if !s.callers || s.gate == advisoryLock {
		return change()
	}
	return sqldb.Savepoint(ctx, s.conn, change)
}

// endIfRolledBack takes the outcome of work in the caller's transaction. SQLite
// and MySQL answer some failures by rolling all of it back, and then commit each
// further statement alone. Ending the *sql.Tx makes those fail instead.
func (s *store) endIfRolledBack(ctx context.Context, tx driver.Tx, failure error) error {
	t, err := sqldb.CallerTx(tx)
	if failure == nil || err != nil {
		return failure
	}
	rolledBack := hasCode(failure, s.rollbacks...)
	if s.gate == writeLock {
		// SQLite's error does not tell. BEGIN succeeds only outside a transaction.
		_, err := t.ExecContext(context.WithoutCancel(ctx), "BEGIN")
		rolledBack = err == nil
	}
	if !rolledBack {
		return failure
	}
	return errors.Join(fmt.Errorf("the database rolled the transaction back: %w", failure), t.Rollback())
}

// writeQueue is write for one queue, which must exist.
func (s *store) writeQueue(ctx context.Context, c call, name string, work func(*session, destination) error) error {
	c.queues = []string{name}
	return s.write(ctx, c, func(s *session, queues destinations) error {
		q, err := queues.get(name)
		if err != nil {
			return err
		}
		return work(s, q)
	})
}

func (s *store) runner(begin []string) sqldb.Runner {
	conflict := func(err error) bool { return hasCode(err, s.conflicts...) }
	return sqldb.Runner{DB: s.db, Begin: begin, Conflict: conflict, Refused: conflict}
}

// outside runs work on another connection, which sees what was committed after
// the snapshot of the caller's transaction. If the pool has none to spare it
// does nothing: they may all be in transactions that wait like this one.
func (s *session) outside(ctx context.Context, work func(*session) error) (ran bool, err error) {
	wait := ctx
	if pool := s.db.Stats(); pool.MaxOpenConnections == 1 {
		return false, nil
	} else if pool.MaxOpenConnections > 0 {
		var cancel context.CancelFunc
		patience := time.Second
		if pool.InUse >= pool.MaxOpenConnections {
			patience = 20 * time.Millisecond
		}
		wait, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	conn, err := s.db.Conn(wait)
	if err != nil {
		if wait.Err() != nil {
			return false, ctx.Err()
		}
		return false, err
	}
	defer conn.Close()
	return true, work(&session{store: s.store, conn: conn})
}

// latest runs work that must read all that is committed, even if the session
// is a transaction with an older snapshot.
func (s *session) latest(ctx context.Context, work func(*session) error) error {
	if !s.callers {
		return work(s)
	}
	switch s.gate {
	case writeLock:
		// The holder of the lock has seen every commit.
		if err := s.takeWriteLock(ctx); err != nil {
			return err
		}
	case advisoryLock:
		var isolation string
		if _, err := s.one(ctx, stmt(`SELECT current_setting('transaction_isolation')`), &isolation); err != nil {
			return err
		}
		if isolation == "repeatable read" || isolation == "serializable" {
			return work(&session{store: s.store, conn: s.db})
		}
	case rowLock:
		if ran, err := s.outside(ctx, work); ran || err != nil {
			return err
		}
		// A locking read sees past the snapshot too, but keeps Subscribe waiting.
		return work(s.locking(shareRows))
	}
	return work(s)
}

// locking returns the session with a locking clause on each query.
func (s *session) locking(clause string) *session {
	locking := *s
	locking.querySuffix = clause
	return &locking
}
