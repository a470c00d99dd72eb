package jeus

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// withSavepoint undoes a change of several statements if it fails in a transaction that
// its caller may still commit. On PostgreSQL the failure ends that transaction.
func (s *session) withSavepoint(ctx context.Context, change func() error) error {
	if !s.inCallerTx || s.QueueLock == dialect.AdvisoryLock {
		return change()
	}
	// On SQLite the last statement outlasts the context, and so must the RELEASE:
	// its failure would leave the change in place.
	return sqldb.Savepoint(s.statementContext(ctx), s.conn, change)
}

// checkCallerTx takes the outcome of work in the caller's transaction. SQLite and
// MySQL answer some failures by rolling all of it back, and then commit each
// further statement alone. Ending the *sql.Tx makes those fail instead.
func (s *store) checkCallerTx(ctx context.Context, tx driver.Tx, failure error) error {
	t, err := sqldb.CallerTx(tx)
	if failure == nil || err != nil || !s.rolledBack(ctx, t, failure) {
		return failure
	}
	return errors.Join(fmt.Errorf("the database rolled the transaction back: %w", failure), t.Rollback())
}

func (s *store) rolledBack(ctx context.Context, t *sql.Tx, failure error) bool {
	switch {
	case s.QueueLock == dialect.WriteLock:
		// SQLite's error does not tell. BEGIN succeeds only outside a transaction.
		_, err := t.ExecContext(context.WithoutCancel(ctx), "BEGIN")
		return err == nil
	case s.QueueLock == dialect.RowLock && isLockTimeout(failure):
		// Without an answer it is safer to end a transaction than to trust it.
		var all bool
		return t.QueryRowContext(ctx, `SELECT @@innodb_rollback_on_timeout + 0`).Scan(&all) != nil || all
	}
	return mysqlerr.RolledBack(failure)
}

// onSpareConn runs work on another connection, which sees what was committed after
// the snapshot of the caller's transaction. If the pool has none to spare it
// does nothing: they may all be in transactions that wait like this one.
func (s *session) onSpareConn(ctx context.Context, work func(*session) error) (ran bool, err error) {
	return s.pool.Spare(ctx, func(conn sqldb.Conn) error { return work(&session{store: s.store, conn: conn}) })
}

// readLatest runs work that must read all that is committed, even if the session
// is a transaction with an older snapshot.
func (s *session) readLatest(ctx context.Context, work func(*session) error) error {
	if !s.inCallerTx {
		return work(s)
	}
	switch s.QueueLock {
	case dialect.WriteLock:
		// The holder of the lock has seen every commit.
		if err := s.takeWriteLock(ctx); err != nil {
			return err
		}
	case dialect.AdvisoryLock:
		var isolation string
		if _, err := s.queryOne(ctx, stmt(`SELECT current_setting('transaction_isolation')`), &isolation); err != nil {
			return err
		}
		if isolation == "repeatable read" || isolation == "serializable" {
			return s.pool.Do(connwatch.Urgent(ctx), func(conn sqldb.Conn) error { return work(&session{store: s.store, conn: conn}) })
		}
	case dialect.RowLock:
		if ran, err := s.onSpareConn(ctx, work); ran || err != nil {
			return err
		}
		// A locking read sees past the snapshot too, but keeps Subscribe waiting.
		return work(s.withLockClause(shareLockClause))
	}
	return work(s)
}
