package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

const deleteGroupedSQL = deleteHeldSQL + `msg_id, {grouped}`

// deleteWithGroups is removeWithGroups for a Delete. It usually takes one round trip, if the
// transaction is the driver's own and no group is to be held.
func (s *store) deleteWithGroups(ctx context.Context, t *table, req driver.SettleRequest) (driver.SettleResult, error) {
	var removal *sidetable.Removal
	if req.Tx == nil && !req.HoldGroup {
		removal = s.side.NewRemoval(t.name, t.id, req.Leases)
	}
	if removal == nil {
		return s.removeWithGroups(ctx, t, req, deleteSQL, nil)
	}
	var (
		removed   []int64
		sameQueue bool
		leases    = t.leaseArgs(req.Leases)
		tx        *transaction
	)
	first := statement{scan: into(&removed, &sameQueue)}
	// The short timeout is for messages that callers may hold. Groups are never locked for long.
	first.sql, first.args = removal.First(t.conditional(deleteGroupedSQL), slices.Clip(leases), usualLockWait)
	err := s.runUnlessLocked(ctx, t, leases, req.NoWait, func(lockWait time.Duration) error {
		tx = &transaction{store: s, visible: map[string]int{}}
		sql, args, scan := removal.Second(messages{tx: tx, t: t})
		return s.runPipeline(ctx, lockWait, func(p *pipeline) error {
			p.blind = true
			p.later(first)
			p.later(statement{sql: sql, args: args, scan: func(r row) error { return scan(r) }})
			return nil
		})
	})
	if err != nil {
		return driver.SettleResult{}, err
	}
	if !sameQueue {
		return driver.SettleResult{}, errOutdated
	}
	tx.notifyVisible()
	removal.Committed(ctx)
	return driver.SettleResult{Held: heldAmong(req.Leases, removed)}, nil
}
