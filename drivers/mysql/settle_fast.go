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
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// This file holds the fast path for Delete and SetVisibility. Nearly always, every lease of a
// request is still valid. So the fast path changes the rows without a SELECT first, and the
// number of affected rows shows whether all leases were valid. If one was stale, the driver
// rolls back and uses settle.

// canUseFastPath reports whether a request may use the fast path. The fast path needs the
// driver's own table, and a transaction that the driver can roll back.
func (s *store) canUseFastPath(req driver.SettleRequest) bool {
	t, _ := s.table(req.Queue)
	return t == s.own && req.Tx == nil
}

// isFinal reports whether the fast path's result, err, is the result of the request. If it is
// not, nothing has changed, and settle must find the leases that are stale or locked.
func isFinal(req driver.SettleRequest, err error) bool {
	return !errors.Is(err, errStaleLease) && (!req.NoWait || !mysqlerr.Locked(err))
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
// statement consists of verb, the table and set. It returns errStaleLease unless every lease
// matched a row.
func (s *store) fastChange(ctx context.Context, q sqldb.Querier, req driver.SettleRequest, verb, set string) error {
	leases := slices.SortedFunc(slices.Values(req.Leases), func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	for part := range slices.Chunk(leases, statement.MaxIDs) {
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
	where := ` WHERE ` + v.where + ` AND (` + leaseCondition(part) + `)`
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

// leaseCondition returns a condition that selects the rows with these leases. Most leases of a
// batch differ only in their IDs, so they share one IN list.
func leaseCondition(leases []driver.Lease) string {
	groups := map[driver.Lease][]int64{}
	for _, lease := range leases {
		id := lease.ID
		lease.ID = 0
		groups[lease] = append(groups[lease], id)
	}
	terms := make([]string, 0, len(groups))
	for lease, ids := range groups {
		terms = append(terms, fmt.Sprintf("w.id IN (%s) AND w.token = %d AND %s = %d", sqldb.IDList(ids), lease.Token, ownReadCount, lease.ReadCount))
	}
	return strings.Join(terms, " OR ")
}
