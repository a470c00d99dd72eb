package postgres

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
)

// heldSQL selects the rows whose leases hold, from sorted IDs and their read
// counts and enqueue times. width_bucket is a binary search, and stands in for
// a join that the planner could turn inside out. Rows are locked in ID order,
// so overlapping batches do not deadlock. Times are compared as raw numbers,
// since a receipt from elsewhere can hold one that is no time at all.
const heldSQL = `
	WHERE msg_id = ANY ($1::int8[])
	  AND read_ct = ($2::int8[])[width_bucket(msg_id, $1::int8[])]
	  AND timestamptz_send(enqueued_at) = int8send(($3::int8[])[width_bucket(msg_id, $1::int8[])])`

const deleteSQL = `DELETE FROM {queue}` + heldSQL + ` RETURNING msg_id`

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, deleteSQL)
}

const archiveSQL = `
	WITH gone AS (
		DELETE FROM {queue}` + heldSQL + `
		RETURNING msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at}
	)
	INSERT INTO {archive} (archived_at, msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at})
	SELECT statement_timestamp(), msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at} FROM gone
	RETURNING msg_id`

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, archiveSQL)
}

const setVisibilitySQL = `
	UPDATE {queue} SET vt = statement_timestamp() + $4::int8 * interval '1 millisecond'` + heldSQL + `
	RETURNING msg_id`

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	ctx = connwatch.Urgent(ctx)
	result, err := s.settle(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, Tx: req.Tx},
		setVisibilitySQL, req.Visibility.Milliseconds())
	if err == nil && req.Tx == nil && req.Visibility == 0 {
		s.notify(len(req.Leases), req.Queue)
	}
	return result, err
}

const unreadSQL = `
	UPDATE {queue} SET vt = least(enqueued_at, statement_timestamp()), read_ct = greatest(read_ct - 1, 0)` + heldSQL + `
	RETURNING msg_id`

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	result, err := s.settle(ctx, req, unreadSQL)
	if t := s.queues.get(req.Queue); t != nil {
		t.marks.reset()
	}
	if err == nil {
		s.notify(len(req.Leases), req.Queue)
	}
	return result, err
}

func (s *store) settle(ctx context.Context, req driver.SettleRequest, template string, args ...any) (driver.SettleResult, error) {
	var result driver.SettleResult
	err := s.onTable(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		result, err = s.settleIn(ctx, t, req, t.sql(template), args...)
		return err
	})
	return result, err
}

// settleIn runs a statement that has heldSQL in it, and returns the IDs it changed.
func (s *store) settleIn(ctx context.Context, t *table, req driver.SettleRequest, sql string, args ...any) (driver.SettleResult, error) {
	n := len(req.Leases)
	leases := slices.Clone(req.Leases)
	slices.SortFunc(leases, func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	ids, counts, times := make([]int64, n), make([]int64, n), make([]int64, n)
	for i, lease := range leases {
		ids[i], counts[i], times[i] = lease.ID, int64(lease.ReadCount), int64(lease.Token^t.salt)
	}
	changed := make([]int64, 0, n)
	err := s.run(ctx, req.Tx, statement{planner: byIndexSQL, sql: sql, args: append([]any{ids, counts, times}, args...), scan: intoIDs(&changed)})
	if err != nil {
		return driver.SettleResult{}, err
	}
	slices.Sort(changed)
	held := make([]bool, n)
	for i, lease := range req.Leases {
		_, held[i] = slices.BinarySearch(changed, lease.ID)
	}
	return driver.SettleResult{Held: held}, nil
}
