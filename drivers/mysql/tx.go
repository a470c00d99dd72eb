package mysql

import (
	"context"
	"database/sql"
	"slices"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// The caller's transaction is REPEATABLE READ unless the caller says otherwise.
// There a plain SELECT sees an old snapshot, and a locking one keeps the gaps
// that it scans locked, which stops every sender. So the driver looks for rows
// from a second connection, and in the transaction only locks them by key.

// onSpareConn runs work on a second connection, if the pool has one. If it cannot connect,
// the transaction itself will do as well.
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

// queryCommitted runs a query that must see the latest commits. Without a spare
// connection it runs in tx, with the lock that makes it see them there.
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

// readUncommitted runs queries on conn that see every write, and so those of the
// caller's transaction too.
func readUncommitted(ctx context.Context, conn sqldb.Conn, queries func() error) error {
	return sqldb.ReadInTx(ctx, conn, beginUncommitted, queries)
}

// candidatesForTx finds messages for the caller's transaction to read. In skipping
// a locked row InnoDB locks the gap after it, so none should be the last of its
// table: that gap is where every sender inserts.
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

// addSentinelIfLast adds a fence if the last row is a visible message of the queue.
func addSentinelIfLast(ctx context.Context, q sqldb.Querier, queue string) error {
	last, err := statement.SelectIDs(ctx, q, `
		SELECT id FROM (SELECT id, done, command, next_try FROM oneq_workerqueue ORDER BY id DESC LIMIT 1) w
		WHERE done = 0 AND command = `+mysqltext.Bytes(queue)+` AND next_try <= `+mysqltext.Now)
	if err == nil && len(last) > 0 {
		_, err = q.ExecContext(ctx, insertSentinel)
	}
	return err
}

// withoutUncommittedSends keeps the rows that are committed or that tx inserted.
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

// checkExists checks for a queue on behalf of work in q, which may be the caller's transaction.
func (s *store) checkExists(ctx context.Context, q sqldb.Querier, t table, queue string) error {
	if !isCallerTx(q) || t != s.own {
		return t.Exists(ctx, q, queue)
	}
	return s.queryCommitted(ctx, q, func(q sqldb.Querier, lock string) error { return findQueue(ctx, q, queue, lock) })
}

// isCallerTx reports whether q is the caller's transaction. The driver's own are never a *sql.Tx.
func isCallerTx(q sqldb.Querier) bool {
	_, ok := q.(*sql.Tx)
	return ok
}

// checkLocation refuses a caller's transaction that is on another database.
func (s *store) checkLocation(ctx context.Context, q sqldb.Querier) error {
	if !isCallerTx(q) {
		return nil
	}
	return s.server.Location.Check(ctx, q, s.pool)
}

// withSavepoint runs work that writes more than once, and leaves no part of it in the
// caller's transaction if it fails.
func withSavepoint(ctx context.Context, q sqldb.Querier, work func() error) error {
	if isCallerTx(q) {
		return sqldb.Savepoint(ctx, q, work)
	}
	return work()
}

// execFinalAtomically is sqldb.Last for work that may be in the caller's transaction. One
// statement is whole by itself, and saves the round trips of a savepoint.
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
