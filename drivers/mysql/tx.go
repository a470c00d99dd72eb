package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// The caller's transaction is REPEATABLE READ unless the caller chose another level. At that
// level a plain SELECT sees an old snapshot, and a locking SELECT keeps gap locks on the range
// that it scans, which block every sender. So the driver searches for rows on a second
// connection, and uses the caller's transaction only to lock them by key.

// onSpareConn runs work on a second connection, and reports whether it ran. Failing to get a
// connection is not an error, because every caller can fall back on its transaction.
func (s *store) onSpareConn(ctx context.Context, work func(sqldb.Conn) error) (ran bool, err error) {
	_, err = s.pool.Spare(ctx, func(conn sqldb.Conn) error {
		ran = true
		return work(conn)
	})
	if !ran {
		return false, nil
	}
	return true, err
}

// queryCommitted runs a query that must see the latest committed data. It uses a spare
// connection if there is one. Otherwise it runs the query in tx with a shared lock, because a
// locking read ignores the transaction's snapshot.
func (s *store) queryCommitted(ctx context.Context, tx sqldb.Querier, query func(q sqldb.Querier, lock string) error) error {
	if ran, err := s.onSpareConn(ctx, func(conn sqldb.Conn) error { return query(conn, "") }); ran {
		return err
	}
	if err := s.checkLocation(ctx, tx); err != nil {
		return err
	}
	return query(tx, statement.ForShare)
}

var beginUncommitted = []string{"SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "START TRANSACTION"}

// readUncommitted runs queries on conn in a READ UNCOMMITTED transaction, so that they also
// see the writes of the caller's transaction.
func readUncommitted(ctx context.Context, conn sqldb.Conn, queries func() error) error {
	return sqldb.ReadInTx(ctx, conn, beginUncommitted, queries)
}

// candidatesForTx uses the spare connection to find messages that the caller's transaction can
// claim. When InnoDB skips a locked row, it locks the gap after that row. So no candidate may
// be the last row of its table, because every sender inserts into the gap after the last row.
func (s *store) candidatesForTx(ctx context.Context, tx sqldb.Querier, spare sqldb.Conn, t table, queue string, n int) (ids []int64, exhausted bool, err error) {
	if t == s.own {
		if err := addSentinelIfLast(ctx, spare, queue); err != nil {
			return nil, false, err
		}
	}
	err = readUncommitted(ctx, spare, func() (err error) {
		ids, err = t.Candidates(ctx, spare, queue, n)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	exhausted = len(ids) < n
	ids, err = withoutUncommittedSends(ctx, tx, spare, t.View(queue), ids)
	return ids, exhausted, err
}

// addSentinelIfLast inserts a sentinel row if the table's last row is a visible message of the
// queue.
func addSentinelIfLast(ctx context.Context, q sqldb.Querier, queue string) error {
	last, err := statement.SelectIDs(ctx, q, `
		SELECT id FROM (SELECT id, done, command, next_try FROM oneq_workerqueue ORDER BY id DESC LIMIT 1) w
		WHERE done = 0 AND command = `+mysqltext.Bytes(queue)+` AND next_try <= `+mysqltext.Now)
	if err == nil && len(last) > 0 {
		_, err = q.ExecContext(ctx, insertSentinel)
	}
	return err
}

// withoutUncommittedSends removes from ids the rows that other transactions have inserted and
// not yet committed. It keeps the rows that tx itself inserted.
func withoutUncommittedSends(ctx context.Context, tx, spare sqldb.Querier, v view, ids []int64) ([]int64, error) {
	unseen := make(map[int64]bool, len(ids))
	for _, id := range ids {
		unseen[id] = true
	}
	for _, q := range []sqldb.Querier{spare, tx} {
		rest := slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return !unseen[id] })
		seen, err := statement.SelectIDs(ctx, q, statement.ByIDs(`SELECT w.id FROM `+v.byID+` WHERE w.id IN`, rest)...)
		if err != nil {
			return nil, err
		}
		for _, id := range seen {
			delete(unseen, id)
		}
	}
	return slices.DeleteFunc(ids, func(id int64) bool { return unseen[id] }), nil
}

// addSentinelAbove inserts a sentinel row unless the table has a row with a higher ID.
func addSentinelAbove(ctx context.Context, q sqldb.Querier, id int64) error {
	higher, err := statement.SelectIDs(ctx, q, fmt.Sprintf(`SELECT id FROM oneq_workerqueue WHERE id > %d ORDER BY id LIMIT 1`, id))
	if err == nil && len(higher) == 0 {
		_, err = q.ExecContext(ctx, insertSentinel)
	}
	return err
}

// checkExists returns an ErrNoQueue if the queue is missing. If q is the caller's transaction,
// it checks the latest committed data instead of that transaction's snapshot.
func (s *store) checkExists(ctx context.Context, q sqldb.Querier, t table, queue string) error {
	if !isCallerTx(q) || t != s.own {
		return t.Exists(ctx, q, queue)
	}
	return s.queryCommitted(ctx, q, func(q sqldb.Querier, lock string) error { return findQueue(ctx, q, queue, lock) })
}

// isCallerTx reports whether q is the caller's transaction. The driver's own transactions are
// never a *sql.Tx.
func isCallerTx(q sqldb.Querier) bool {
	_, ok := q.(*sql.Tx)
	return ok
}

// checkLocation returns an ErrInvalid if q is a caller's transaction on another database.
func (s *store) checkLocation(ctx context.Context, q sqldb.Querier) error {
	if !isCallerTx(q) {
		return nil
	}
	return s.server.Location.Check(ctx, q, s.pool)
}

// withSavepoint makes work with several writes atomic in the caller's transaction, by rolling
// back to a savepoint if it fails. The driver's own transactions need no savepoint, because a
// failure rolls them back.
func withSavepoint(ctx context.Context, q sqldb.Querier, work func() error) error {
	if isCallerTx(q) {
		return sqldb.Savepoint(ctx, q, work)
	}
	return work()
}

// execFinalAtomically is [sqldb.ExecFinal] for work that may run in the caller's transaction.
// It uses a savepoint only for several statements, because a single statement is already
// atomic and a savepoint costs round trips.
func execFinalAtomically(ctx context.Context, q sqldb.Querier, statements []string) error {
	last := func() error { return sqldb.ExecFinal(ctx, q, statements...) }
	if len(statements) <= 1 {
		return last()
	}
	return withSavepoint(ctx, q, last)
}

func (*ownTable) Lockable(_ context.Context, _ sqldb.Querier, ids []int64, _ string) ([]int64, error) {
	return ids, nil
}
