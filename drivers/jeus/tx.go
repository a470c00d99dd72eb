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

// withSavepoint runs change, which may have several statements. In a caller's
// transaction it uses a savepoint to undo a failed change, because the caller may still
// commit. Postgres needs no savepoint, since a failure aborts the whole transaction
// there.
func (s *session) withSavepoint(ctx context.Context, change func() error) error {
	if !s.inCallerTx || s.inSavepoint || s.QueueLock == dialect.AdvisoryLock {
		return change()
	}
	s.inSavepoint = true
	defer func() { s.inSavepoint = false }()
	// On SQLite the statements ignore cancellation (see statementContext), so RELEASE
	// must too. Otherwise the call would report an error although its change remained.
	return sqldb.Savepoint(s.statementContext(ctx), s.conn, change)
}

// checkCallerTx handles the result of work in the caller's transaction. After some
// failures, SQLite and MySQL roll back the whole transaction and then autocommit each
// later statement. In that case it rolls back the *sql.Tx, so that the caller's later
// statements fail instead.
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
		// SQLite's error does not say whether it rolled back. BEGIN succeeds only outside
		// a transaction, so use it as a test.
		_, err := t.ExecContext(context.WithoutCancel(ctx), "BEGIN")
		return err == nil
	case s.QueueLock == dialect.RowLock && isLockTimeout(failure):
		// If this query fails, assume a rollback, which is the safer mistake.
		var all bool
		return t.QueryRowContext(ctx, `SELECT @@innodb_rollback_on_timeout + 0`).Scan(&all) != nil || all
	}
	return mysqlerr.RolledBack(failure)
}

// onSpareConn runs work on another connection, which sees what was committed after the
// caller's snapshot. If the pool has no spare connection, it returns false instead of
// waiting. All connections might be held by transactions that wait in the same way,
// which would deadlock.
func (s *session) onSpareConn(ctx context.Context, work func(*session) error) (ran bool, err error) {
	return s.pool.Spare(ctx, func(conn sqldb.Conn) error { return work(&session{store: s.store, conn: conn}) })
}

// readLatest runs work so that it sees all committed data, even if the session is a
// caller's transaction with an older snapshot.
func (s *session) readLatest(ctx context.Context, work func(*session) error) error {
	if !s.inCallerTx {
		return work(s)
	}
	switch s.QueueLock {
	case dialect.WriteLock:
		// A transaction that holds the write lock sees every commit.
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
		// With no spare connection, use a locking read. It also sees the latest data, but
		// blocks Subscribe until the caller commits.
		return work(s.withLockClause(shareLockClause))
	}
	return work(s)
}
