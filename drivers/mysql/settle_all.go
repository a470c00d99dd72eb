package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

// Nearly always, every lease of a request holds. Then one statement does the
// work and its count of rows proves it, with no SELECT before.

// errNotAll says that nothing changed, and settle must find the stale leases.
var errNotAll = errors.New("not every lease holds")

// isPlain reports whether a request may be tried this way, which needs a
// transaction that the driver can roll back.
func (s *store) isPlain(req driver.SettleRequest) bool {
	t, _ := s.table(req.Queue)
	return t == s.own && req.Tx == nil
}

func allHeld(req driver.SettleRequest, err error) (driver.SettleResult, error) {
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: slices.Repeat([]bool{true}, len(req.Leases))}, nil
}

func (s *store) updateAll(ctx context.Context, req driver.SettleRequest, set string) error {
	run := s.byKey.Tx
	if len(req.Leases) == 1 {
		run = s.byKey.Auto
	}
	return run(ctx, nil, func(q sqldb.Querier) error { return changeAll(ctx, q, req, updateOwn+set) })
}

// deleteAll marks one row done, which takes one round trip. It removes several
// at once, which costs the server half of what marking and sweeping them would.
func (s *store) deleteAll(ctx context.Context, req driver.SettleRequest) error {
	if len(req.Leases) == 1 {
		return s.updateAll(ctx, req, `done = 1`)
	}
	var fence int64
	err := s.byKey.Tx(ctx, nil, func(q sqldb.Querier) error {
		if err := changeAll(ctx, q, req, deleteOwn); err != nil {
			return err
		}
		// One fence serves a whole backlog.
		if fence = s.own.fence.Load(); slices.ContainsFunc(req.Leases, func(l driver.Lease) bool { return l.ID > fence }) {
			ids, err := insertRun(ctx, q, insertFence, 1, 0)
			if err != nil {
				return err
			}
			fence = ids[0]
		}
		return sqldb.Last(ctx, q, s.own.count(req.Queue, int64(len(req.Leases))))
	})
	if err == nil {
		s.own.fence.Store(fence)
	}
	return err
}

// changeAll applies a statement to the rows whose leases hold, in the order of their IDs.
func changeAll(ctx context.Context, q sqldb.Querier, req driver.SettleRequest, statement string) error {
	leases := slices.SortedFunc(slices.Values(req.Leases), func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	for run := range slices.Chunk(leases, maxIDs) {
		n, err := execute(ctx, q, statement+` WHERE w.done = 0 AND w.command = `+binary(req.Queue)+` AND (`+holding(run)+`)`)
		if err != nil {
			return err
		}
		if n != int64(len(run)) {
			return errNotAll
		}
	}
	return nil
}

// holding returns a condition for the rows that have these leases. Most
// leases of a batch differ in their IDs alone, and share a term.
func holding(leases []driver.Lease) string {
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
