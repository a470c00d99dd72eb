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
	// callers says that this is the caller's transaction, which may stay open
	// for long, and so must lock nothing that others need.
	callers bool
	// querySuffix ends each query.
	querySuffix string
	// neverWaits says that the session holds SQLite's write lock.
	neverWaits bool
	// noWait says that the session's call has NoWait set.
	noWait bool
}

// look runs work that only reads, in the caller's transaction or in none.
func (s *store) look(ctx context.Context, tx driver.Tx, work func(*session) error) error {
	run := func() error {
		return s.runner(nil).Auto(ctx, tx, func(conn sqldb.Querier) error {
			return work(&session{store: s, conn: conn, callers: tx != nil})
		})
	}
	if tx != nil {
		return s.afterCallers(ctx, tx, run())
	}
	return s.explain(whileLocked(ctx, run))
}

// lookByIndex is look for queries that must not scan a table, whatever its
// statistics say. On Postgres, which takes no hints, that needs a transaction.
func (s *store) lookByIndex(ctx context.Context, work func(*session) error) error {
	if s.BeginReadOnly == "" {
		return s.look(ctx, nil, work)
	}
	return s.explain(s.runner([]string{s.BeginReadOnly}).Tx(ctx, nil, func(conn sqldb.Querier) error {
		return work(&session{store: s, conn: conn})
	}))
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
	// noWait makes the call fail with a *driver.LockedError where it would wait
	// for long.
	noWait bool
	// entered, unless it is nil, is called once the gates are passed.
	entered func()
}

// write runs work in a transaction, and gives it those of the call's queues
// that exist. Work may run more than once, and must set its results afresh.
func (s *store) write(ctx context.Context, c call, work func(*session, destinations) error) error {
	inside := func(s *session) error {
		queues, err := s.enter(ctx, c)
		if err != nil {
			return err
		}
		if c.entered != nil {
			c.entered()
		}
		return work(s, queues)
	}
	switch {
	case c.tx != nil:
		return s.explain(s.afterCallers(ctx, c.tx, s.transact(ctx, c, inside)))
	case s.QueueLock == dialect.WriteLock:
		return s.explain(s.writeInTurn(ctx, c, inside))
	}
	return s.explain(s.transact(ctx, c, inside))
}

// transact runs work in the call's transaction, and passes no gate.
func (s *store) transact(ctx context.Context, c call, work func(*session) error) error {
	runner := s.runner(s.opening(c))
	run := runner.Tx
	if c.stores {
		run = runner.StoreTx
	}
	return run(ctx, c.tx, func(conn sqldb.Querier) error {
		return work(&session{store: s, conn: conn, callers: c.tx != nil, noWait: c.noWait})
	})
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
	conflict := func(err error) bool { return hasCode(err, s.Conflicts...) }
	return sqldb.Runner{Pool: s.pool, Begin: begin, Pipelined: s.pipelined, Conflict: conflict, Refused: conflict, NoTable: s.isNoTable}
}

// queryRow runs a query, in the server's own SQL, that has one row.
func (s *session) queryRow(ctx context.Context, query string, args ...any) pgcheck.Row {
	return s.conn.QueryRowContext(ctx, query, args...)
}

// locking returns the session with a locking clause on each query.
func (s *session) locking(clause string) *session {
	locking := *s
	locking.querySuffix = clause
	return &locking
}
