package jeus

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// session is the store as one connection or transaction sees it.
type session struct {
	*store
	conn sqldb.Querier
	// inCallerTx says that this is the caller's transaction, which may stay open
	// for long, and so must lock nothing that others need.
	inCallerTx bool
	// querySuffix ends each query.
	querySuffix string
	// holdsWriteLock says that the session holds SQLite's write lock.
	holdsWriteLock bool
	// noWait says that the session's call has NoWait set.
	noWait bool
}

// readOnly runs work that only reads, in the caller's transaction or in none.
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

// readOnlyIndexed is look for queries that must not scan a table, whatever its
// statistics say. On Postgres, which takes no hints, that needs a transaction.
func (s *store) readOnlyIndexed(ctx context.Context, work func(*session) error) error {
	if s.BeginReadOnly == "" {
		return s.readOnly(ctx, nil, work)
	}
	return s.explain(s.runner([]string{s.BeginReadOnly}).Tx(ctx, nil, func(conn sqldb.Querier) error {
		return work(&session{store: s, conn: conn})
	}))
}

// writeOptions describes a transaction that writes.
type writeOptions struct {
	// tx is the caller's transaction, or nil for a new one.
	tx driver.Tx
	// queues are the queues whose gates to pass.
	queues []string
	// exclusiveLockTimeout is above zero to shut the gate of the one queue, and is then the
	// longest wait for those who are inside.
	exclusiveLockTimeout time.Duration
	// storesMessages says that the error must tell whether nothing was stored.
	storesMessages bool
	// noWait makes the call fail with a *driver.LockedError where it would wait
	// for long.
	noWait bool
	// entered, unless it is nil, is called once the gates are passed.
	onLocked func()
}

// write runs work in a transaction, and gives it those of the call's queues
// that exist. Work may run more than once, and must set its results afresh.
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

// transact runs work in the call's transaction, and passes no gate.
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

// writeToQueue is write for one queue, which must exist.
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
	return sqldb.Runner{Pool: s.pool, Begin: begin, Pipelined: s.pipelined, Conflict: isConflict, Refused: isConflict, NoTable: isNoTable}
}

// queryRow runs a query, in the server's own SQL, that has one row.
func (s *session) queryRow(ctx context.Context, query string, args ...any) pgcheck.Row {
	return s.conn.QueryRowContext(ctx, query, args...)
}

// withLockClause returns the session with a locking clause on each query.
func (s *session) withLockClause(clause string) *session {
	locking := *s
	locking.querySuffix = clause
	return &locking
}
