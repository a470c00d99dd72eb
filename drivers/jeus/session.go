package jeus

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// session is the store bound to one connection or transaction.
type session struct {
	*store
	conn sqldb.Querier
	// inCallerTx says that conn is the caller's transaction. That may stay open for a
	// long time, so the session must not lock rows that other calls need.
	inCallerTx bool
	// querySuffix is a locking clause to append to each query, or is empty.
	querySuffix string
	// holdsWriteLock says that the session holds SQLite's write lock.
	holdsWriteLock bool
	// attached says that the caller's SQLite transaction reaches the store through ATTACH.
	attached bool
	// inSavepoint says that withSavepoint is running.
	inSavepoint bool
	// noWait says that the session's call has NoWait set.
	noWait bool
}

// readOnly runs work that only reads. It uses the caller's transaction if tx is not
// nil, and otherwise no transaction.
func (s *store) readOnly(ctx context.Context, tx driver.Tx, work func(*session) error) error {
	run := func() error {
		return s.runner(nil).Auto(ctx, tx, func(conn sqldb.Querier) error {
			return work(&session{store: s, conn: conn, inCallerTx: tx != nil})
		})
	}
	if tx != nil {
		return s.checkCallerTx(ctx, tx, run())
	}
	return s.explain(retryAndExplain(ctx, run))
}

// readOnlyIndexed is like readOnly, for queries that must use an index whatever the
// table's statistics say. Postgres has no index hints, so there it starts a transaction
// with planner settings.
func (s *store) readOnlyIndexed(ctx context.Context, work func(*session) error) error {
	if s.BeginReadOnly == "" {
		return s.readOnly(ctx, nil, work)
	}
	return s.explain(s.runner([]string{s.BeginReadOnly}).Tx(ctx, nil, func(conn sqldb.Querier) error {
		return work(&session{store: s, conn: conn})
	}))
}

// writeOptions describe a transaction that writes.
type writeOptions struct {
	// tx is the caller's transaction, or nil for a new one.
	tx driver.Tx
	// queues are the queues to lock. The locks are shared, unless exclusiveLockTimeout
	// is set.
	queues []string
	// exclusiveLockTimeout, if positive, requests an exclusive lock on the only queue,
	// and is the longest wait for that lock.
	exclusiveLockTimeout time.Duration
	// storesMessages says that this is a Send or Publish, whose error must say if it is
	// certain that nothing was stored.
	storesMessages bool
	// noWait makes the call fail with a *driver.LockedError instead of waiting long for
	// a lock.
	noWait bool
	// onLocked, unless it is nil, is called once the queue locks are held.
	onLocked func()
}

// write locks opts.queues in a transaction and runs work, passing it the queues that
// exist. The transaction may be retried, so work must reset its results each time it
// runs.
func (s *store) write(ctx context.Context, opts writeOptions, work func(*session, destinations) error) error {
	lockAndWork := func(s *session) error {
		queues, err := s.lockAndCheckQueues(ctx, opts)
		if err != nil {
			return err
		}
		if opts.onLocked != nil {
			opts.onLocked()
		}
		return work(s, queues)
	}
	switch {
	case opts.tx != nil:
		return s.explain(s.checkCallerTx(ctx, opts.tx, s.transact(ctx, opts, lockAndWork)))
	case s.QueueLock == dialect.WriteLock:
		return s.explain(s.writeBatched(ctx, opts, lockAndWork))
	}
	return s.explain(s.transact(ctx, opts, lockAndWork))
}

// transact runs work in the caller's transaction or in a new one. Locking the queues is
// left to work, apart from the advisory locks in beginStatements.
func (s *store) transact(ctx context.Context, opts writeOptions, work func(*session) error) error {
	runner := s.runner(s.beginStatements(opts))
	run := runner.Tx
	if opts.storesMessages {
		run = runner.StoreTx
	}
	return run(ctx, opts.tx, func(conn sqldb.Querier) error {
		return work(&session{store: s, conn: conn, inCallerTx: opts.tx != nil, noWait: opts.noWait})
	})
}

// writeToQueue is like write for a single queue, and fails if the queue does not exist.
func (s *store) writeToQueue(ctx context.Context, opts writeOptions, name string, work func(*session, destination) error) error {
	opts.queues = []string{name}
	return s.write(ctx, opts, func(s *session, queues destinations) error {
		q, err := queues.get(name)
		if err != nil {
			return err
		}
		return work(s, q)
	})
}

func (s *store) runner(begin []string) sqldb.Runner {
	return sqldb.Runner{Pool: s.pool, Begin: begin, Pipelined: s.pipelined, Room: s.maxPacket - statementOverhead, Conflict: isConflict, Refused: isRefused, NoTable: isNoTable}
}

// queryRow runs a query that returns one row. The text is sent as it is, with no
// markers expanded.
func (s *session) queryRow(ctx context.Context, query string, args ...any) pgcheck.Row {
	return s.conn.QueryRowContext(ctx, query, args...)
}

// withLockClause returns a copy of the session that appends a locking clause to each
// query.
func (s *session) withLockClause(clause string) *session {
	locking := *s
	locking.querySuffix = clause
	return &locking
}
