package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// This file holds the fast path for Delete and SetVisibility. Nearly always, every lease of a
// request is still valid. So the fast path changes the rows without fetching them first, and
// the number of matching rows shows whether all leases were valid. If one was stale, the
// driver rolls back and uses settle.

// canUseFastPath reports whether a request may use the fast path. The fast path needs the
// driver's own table, and a transaction that the driver can roll back.
func (s *store) canUseFastPath(req driver.SettleRequest) bool {
	t, _ := s.table(req.Queue)
	return t == s.own && req.Tx == nil
}

// isFinal reports whether the fast path's result, err, is the result of the request. If it is
// not, nothing has changed, and settle must find the leases that are stale or locked.
func isFinal(req driver.SettleRequest, err error) bool {
	return !errors.Is(err, errStaleLease) && !mysqlcheck.GuardFailed(err) && (!req.NoWait || !mysqlerr.Locked(err))
}

func allHeld(req driver.SettleRequest, err error) (driver.SettleResult, error) {
	if err != nil {
		return driver.SettleResult{}, classifyRefusal(err)
	}
	return driver.SettleResult{Held: slices.Repeat([]bool{true}, len(req.Leases))}, nil
}

func (s *store) fastUpdate(ctx context.Context, req driver.SettleRequest, set string) error {
	run := s.keyRunner.Tx
	if len(req.Leases) == 1 {
		run = s.keyRunner.Auto
	}
	return run(ctx, nil, func(q sqldb.Querier) error { return s.fastChange(ctx, q, req, "UPDATE ", " SET "+set) })
}

// fastDelete deletes messages. It only marks a single message as done, which takes one round
// trip. It removes the rows of several messages immediately, which costs the server half as
// much as marking them and sweeping them later.
func (s *store) fastDelete(ctx context.Context, req driver.SettleRequest) error {
	if len(req.Leases) == 1 {
		return s.fastUpdate(ctx, req, `w.done = 1`)
	}
	var sentinelID int64
	err := s.keyRunner.Tx(ctx, nil, func(q sqldb.Querier) error {
		if err := s.fastChange(ctx, q, req, "DELETE w FROM ", ""); err != nil {
			return err
		}
		// Insert a sentinel only if a deleted ID is above this driver's last sentinel, so that
		// one sentinel is enough for a whole backlog.
		if sentinelID = s.own.sentinelID.Load(); slices.ContainsFunc(req.Leases, func(l driver.Lease) bool { return l.ID > sentinelID }) {
			result, err := q.ExecContext(ctx, insertSentinel)
			if err != nil {
				return err
			}
			if sentinelID, err = result.LastInsertId(); err != nil {
				return err
			}
		}
		return sqldb.ExecFinal(ctx, q, s.own.countRemoved(req.Queue, int64(len(req.Leases))))
	})
	if err == nil {
		s.own.sentinelID.Store(sentinelID)
	}
	return err
}

// fastChange runs an UPDATE or DELETE on the rows of a request's leases, in ID order. The
// statement consists of verb, the table and set. Unless every lease matches a row, the
// transaction fails with errStaleLease or a failed guard.
func (s *store) fastChange(ctx context.Context, q sqldb.Querier, req driver.SettleRequest, verb, set string) error {
	leases := slices.SortedFunc(slices.Values(req.Leases), func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	for part := range slices.Chunk(leases, statement.MaxIDs) {
		if s.runner.Pipelined && len(leases) > 1 {
			if err := sqldb.ExecLater(ctx, q, s.guardedStatements(req, part, verb, set)...); err != nil {
				return err
			}
			continue
		}
		n, err := statement.Exec(ctx, q, s.fastStatement(req, part, verb, set))
		if err != nil {
			return err
		}
		if n != int64(len(part)) {
			return errStaleLease
		}
	}
	return nil
}

// fastStatement returns fastChange's statement for one chunk of leases.
func (s *store) fastStatement(req driver.SettleRequest, part []driver.Lease, verb, set string) string {
	v := s.own.View(req.Queue)
	where := ` WHERE ` + v.where + ` AND (` + leaseCondition(part, req.NoWait) + `)`
	switch {
	case !req.NoWait:
		return statement.NoSafeUpdates + verb + v.byID + set + where
	case s.server.MariaDB:
		return `SET STATEMENT sql_safe_updates = 0, innodb_lock_wait_timeout = 0 FOR ` + verb + v.byID + set + where
	}
	// On MySQL only a SELECT can have NOWAIT, so a derived table takes the locks. Its LIMIT
	// stops the server from merging it into the outer statement, so it runs first.
	return fmt.Sprintf(`%s(SELECT w.id FROM %s%s LIMIT %d FOR UPDATE NOWAIT) locked STRAIGHT_JOIN %[2]s ON w.id = locked.id%[5]s`, verb, v.byID, where, len(part), set)
}

// guardedStatements returns statements that do what fastStatement does, and fail unless every
// lease matches a row. The client need not count the rows, so the COMMIT can go in the same
// round trip.
func (s *store) guardedStatements(req driver.SettleRequest, part []driver.Lease, verb, set string) []string {
	selectGuard := func(count string) string {
		return `SELECT ` + mysqlcheck.Guard(fmt.Sprintf(`%s <> %d`, count, len(part)))
	}
	if !req.NoWait || s.server.MariaDB {
		return []string{s.fastStatement(req, part, verb, set), selectGuard(`ROW_COUNT()`)}
	}
	// Two scans cost MySQL less than fastStatement's join, which looks each row up twice more.
	// The first scan locks every row or fails, so the second never waits. Without
	// nonIndexCondition, the second may scan a whole small table and wait for other rows.
	v := s.own.View(req.Queue)
	return []string{
		selectGuard(`COUNT(*)`) + ` FROM ` + v.byID + ` WHERE ` + v.where + ` AND (` + leaseCondition(part, true) + `)` + statement.ForUpdate + statement.NoWait,
		verb + v.byID + set + ` WHERE ` + v.nonIndexCondition + ` AND (` + statement.IDRanges(sqldb.LeaseIDs(part))[0] + `)`,
	}
}

// leaseCondition returns a condition that selects the rows with up to statement.MaxIDs leases.
// Most leases of a batch differ only in their IDs, so they share one condition on the ID. If
// the statement will not wait for locks, that condition may have ranges: see
// [statement.IDRanges].
func leaseCondition(leases []driver.Lease, noWait bool) string {
	groups := map[driver.Lease][]int64{}
	for _, lease := range leases {
		id := lease.ID
		lease.ID = 0
		groups[lease] = append(groups[lease], id)
	}
	terms := make([]string, 0, len(groups))
	for lease, ids := range groups {
		var byID string
		if noWait {
			byID = statement.IDRanges(ids)[0]
		} else {
			byID = "id IN (" + sqldb.IDList(ids) + ")"
		}
		terms = append(terms, fmt.Sprintf("(%s) AND w.token = %d AND %s = %d", byID, lease.Token, ownReadCount, lease.ReadCount))
	}
	return strings.Join(terms, " OR ")
}
