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

// Nearly always, every lease of a request holds. Then one statement does the
// work and its count of rows proves it, with no SELECT before.

// canUseFastPath reports whether a request may be tried this way, which needs a
// transaction that the driver can roll back.
func (s *store) canUseFastPath(req driver.SettleRequest) bool {
	t, _ := s.table(req.Queue)
	return t == s.own && req.Tx == nil
}

// isFinal reports whether err is the outcome of a request. If not, nothing has
// changed, and settle must find the leases that are stale or locked.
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
	return run(ctx, nil, func(q sqldb.Querier) error { return s.fastChange(ctx, q, req, "UPDATE ", " SET w."+set) })
}

// fastDelete marks one row done, which takes one round trip. It removes several
// at once, which costs the server half of what marking and sweeping them would.
func (s *store) fastDelete(ctx context.Context, req driver.SettleRequest) error {
	if len(req.Leases) == 1 {
		return s.fastUpdate(ctx, req, `done = 1`)
	}
	var sentinelID int64
	err := s.keyRunner.Tx(ctx, nil, func(q sqldb.Querier) error {
		if err := s.fastChange(ctx, q, req, "DELETE w FROM ", ""); err != nil {
			return err
		}
		// One fence serves a whole backlog.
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

// fastChange applies a statement to the rows whose leases hold, in the order of
// their IDs. The statement is verb, the table, and then set.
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

// fastStatement returns changeAll's statement for one run of leases.
func (s *store) fastStatement(req driver.SettleRequest, part []driver.Lease, verb, set string) string {
	v := s.own.View(req.Queue)
	where := ` WHERE ` + v.where + ` AND (` + leaseCondition(part) + `)`
	switch {
	case !req.NoWait:
		return statement.NoSafeUpdates + verb + v.byID + set + where
	case s.server.MariaDB:
		return `SET STATEMENT sql_safe_updates = 0, innodb_lock_wait_timeout = 0 FOR ` + verb + v.byID + set + where
	}
	// On MySQL only a SELECT can refuse to wait. The LIMIT makes it run first, by itself.
	return fmt.Sprintf(`%s(SELECT w.id FROM %s%s LIMIT %d FOR UPDATE NOWAIT) locked STRAIGHT_JOIN %[2]s ON w.id = locked.id%[5]s`, verb, v.byID, where, len(part), set)
}

// leaseCondition returns a condition for the rows that have these leases. Most
// leases of a batch differ in their IDs alone, and share a term.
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
