package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// maxTries limits the attempts at work that lost a race with another client.
const maxTries = 8

// lockTimeoutSQL is sent before every statement, in the same round trip.
const lockTimeoutSQL = `SELECT set_config('lock_timeout', $1::text, true)`

// byIndexSQL is sent before a statement that must use an index. A prepared statement keeps
// its plan, and a plan made while the queue was empty would scan the whole table
// throughout the next burst. The settings end with the transaction. JIT is off because a
// plan that cannot avoid a disabled step gets a cost high enough to trigger compilation.
const byIndexSQL = lockTimeoutSQL + `,
	       set_config('enable_seqscan', 'off', true),
	       set_config('enable_bitmapscan', 'off', true),
	       set_config('plan_cache_mode', 'force_generic_plan', true),
	       set_config('jit', 'off', true)`

// inOrderSQL also rules out sorting, which reads every candidate to return a few.
const inOrderSQL = byIndexSQL + `,
	       set_config('enable_sort', 'off', true),
	       set_config('enable_incremental_sort', 'off', true)`

// row is a row of pgx or of database/sql.
type row interface {
	Scan(dest ...any) error
}

// statement is one SQL statement and what to do with its result.
type statement struct {
	// planner is byIndexSQL, inOrderSQL or empty.
	planner string
	sql     string
	args    []any
	// scan is called for each row. Its results are valid only if the call succeeds, because
	// the commit comes after the rows.
	scan func(row) error
	// reset discards scan's results before a retry. A statement that writes needs reset,
	// because its commit can also time out on a lock.
	reset func()
	// lockWait, unless it is zero, is the lock timeout of a single attempt. With zero, the
	// statement is retried until it gets its locks.
	lockWait time.Duration
}

// runner runs statements on one pool or in one transaction.
type runner func(statement) error

// runner returns a runner whose statements run outside tx, which may be nil.
func (s *store) runner(ctx context.Context, tx driver.Tx) runner {
	return func(st statement) error { return s.runOutside(ctx, tx, st) }
}

func inTx(ctx context.Context, tx pgx.Tx) runner {
	return func(st statement) error { return runInPgxTx(ctx, tx, st) }
}

// once runs a statement with a short lock timeout and no retry.
func (run runner) once(st statement) error {
	st.lockWait = shortLockWait
	return run(st)
}

// query is a [pgcheck.Query].
func (run runner) query(_ context.Context, sql string, args ...any) pgcheck.Row {
	return pendingRow{run, statement{sql: sql, args: args}}
}

// pendingRow runs its statement when it is scanned.
type pendingRow struct {
	run runner
	st  statement
}

func (r pendingRow) Scan(dest ...any) error {
	r.st.scan = into(dest...)
	return r.run(r.st)
}

// rows is the part that pgx's rows and database/sql's have in common.
type rows interface {
	row
	Next() bool
	Err() error
}

func (st statement) scanAll(r rows) error {
	for r.Next() {
		if err := st.scan(r); err != nil {
			return err
		}
	}
	return r.Err()
}

// into scans a statement's only row.
func into(dest ...any) func(row) error {
	return func(r row) error { return r.Scan(dest...) }
}

// intoIDs appends each row's first column to ids. more holds the destinations of any
// further columns.
func intoIDs(ids *[]int64, more ...any) func(row) error {
	var id int64
	dest := append([]any{&id}, more...)
	return func(r row) error {
		err := r.Scan(dest...)
		*ids = append(*ids, id)
		return err
	}
}

// run executes a statement in the caller's transaction, or else in its own.
func (s *store) run(ctx context.Context, tx driver.Tx, st statement) error {
	if tx != nil {
		return s.runInOwnDatabase(ctx, tx, st)
	}
	return s.runOn(ctx, mainPool, st)
}

// runOn executes and commits a statement, usually in one round trip.
func (s *store) runOn(ctx context.Context, pool poolChoice, st statement) error {
	ctx = pool.apply(ctx)
	attempt := func(lockWait time.Duration) error {
		return s.withWatchedConn(ctx, func(conn *pgx.Conn, call *connwatch.Call) error {
			return s.execute(ctx, conn, call, st, lockWait)
		})
	}
	if st.lockWait > 0 {
		return attempt(st.lockWait)
	}
	// A retry holds the turn of all blocked statements while it waits for a connection. So
	// calls that may use the spare pool take turns separately. Otherwise a retry that waits
	// for the main pool could block the very callers that keep that pool full.
	statements := &s.blocked
	if connwatch.IsUrgent(ctx) {
		statements = &s.blockedUrgent
	}
	for retry := s.newLockRetry(); ; {
		if blocked := statements.get(st.sql); blocked != nil {
			if done, err := statements.retry(ctx, st.sql, blocked, &retry, func() error { return attempt(shortLockWait) }); done {
				return err
			}
			continue
		}
		var blocked bool
		err := s.withWatchedConn(ctx, func(conn *pgx.Conn, call *connwatch.Call) error {
			// The statement may have become blocked while this caller waited for a connection.
			if blocked = statements.get(st.sql) != nil; blocked {
				return nil
			}
			err := s.execute(ctx, conn, call, st, usualLockWait)
			if blocked = lockTimedOut(err); blocked {
				statements.add(st.sql, err)
			}
			return err
		})
		if !blocked {
			return err
		}
	}
}

// beginSQL sets the isolation level because at a stricter level, competing readers would
// get serialization failures.
const beginSQL = "BEGIN ISOLATION LEVEL READ COMMITTED"

func beginWithLockWait(lockWait time.Duration) string {
	return beginSQL + "; SET LOCAL lock_timeout = " + milliseconds(lockWait)
}

func (s *store) execute(ctx context.Context, conn *pgx.Conn, call *connwatch.Call, st statement, lockWait time.Duration) error {
	if st.reset != nil {
		st.reset()
	}
	var batch pgx.Batch
	prepared := preparedOn(conn)
	begun := prepared.use(st.sql)
	if begun {
		if _, err := conn.Exec(ctx, beginWithLockWait(lockWait)); err != nil {
			prepared.forget(st.sql)
			return unsentError{err}
		}
	} else if s.server.strictIsolation {
		batch.Queue(beginSQL)
	}
	batch.Queue(cmp.Or(st.planner, lockTimeoutSQL), milliseconds(lockWait))
	batch.Queue(st.sql, st.args...).Query(func(r pgx.Rows) error {
		defer call.Waiting()
		return st.scanAll(watchedRows{r, call})
	})
	if begun || s.server.strictIsolation {
		batch.Queue("COMMIT")
	}
	call.Sending(st.sql, st.args)
	err := conn.SendBatch(ctx, &batch).Close()
	if err != nil {
		prepared.forget(st.sql)
		rollBack(ctx, conn)
	}
	return err
}

// rollBack ends the connection's transaction, if it has one. If that fails, the pool closes
// the connection.
func rollBack(ctx context.Context, conn *pgx.Conn) {
	if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK")
	}
}

// transact retries transactOnce after each lock timeout, until the transaction gets its
// locks.
func (s *store) transact(ctx context.Context, lockWait time.Duration, do func(pgx.Tx) error) error {
	for retry := s.newLockRetry(); ; {
		failure := s.transactOnce(ctx, lockWait, do)
		if !lockTimedOut(failure) {
			return failure
		}
		if err := retry.pause(ctx, failure); err != nil {
			return err
		}
	}
}

// transactOnce runs do in one transaction. It retries after a deadlock or a serialization
// failure, but not after a lock timeout.
func (s *store) transactOnce(ctx context.Context, lockWait time.Duration, do func(pgx.Tx) error) error {
	for try := 1; ; try++ {
		err := s.withConn(ctx, func(conn *pgx.Conn) error {
			return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: beginWithLockWait(lockWait)}, do)
		})
		if !pgdb.Conflict(err) || try == maxTries {
			return err
		}
	}
}

// runOutside runs a statement that must not be part of tx, which may be nil.
func (s *store) runOutside(ctx context.Context, tx driver.Tx, st statement) error {
	if tx != nil {
		return s.runOn(ctx, mainOrSparePool, st)
	}
	return s.runOn(ctx, mainPool, st)
}
