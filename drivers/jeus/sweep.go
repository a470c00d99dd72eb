package jeus

import (
	"context"
	"slices"
	"time"
)

// A sweep removes the rows that no call can see any more: those of ended
// versions, and those that a caller's transaction deleted. Until then they cost
// space and nothing else.
const (
	// sweepBatch is the most rows in one transaction.
	sweepBatch = 2000
	sweepDelay = time.Second
	// txWatch is how long sweeps go on after a caller's transaction left rows,
	// since nothing tells the driver when it commits.
	txWatch = time.Minute
)

// sweepNow sweeps a queue on the caller's time, so that a program that purges
// and exits frees the space. What it cannot finish is left to the background.
func (s *store) sweepNow(ctx context.Context, name string) {
	if s.sweepQueue(ctx, name) != nil {
		s.sweeper.Kick()
	}
}

func (s *store) sweepAfterTx() {
	s.settledInTx.Store(time.Now().Unix())
	s.sweeper.Kick()
}

func (s *store) sweepBeforeClose() {
	if s.settledInTx.Load() != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		// What is left falls to the next driver that opens the store.
		_, _ = s.sweepAll(ctx)
	}
}

// sweepAll sweeps every queue that needs it. If none does, it only reads.
func (s *store) sweepAll(ctx context.Context) (more bool, err error) {
	if time.Since(time.Unix(s.settledInTx.Load(), 0)) < txWatch {
		s.sweeper.Kick()
	}
	var names []string
	err = s.look(ctx, nil, func(s *session) (err error) {
		names, err = column[string](ctx, s, stmt(`
			SELECT d.dt_name FROM {dest} d JOIN {dsub} s ON s.ds_id = d.dt_id
			WHERE s.dt_lvid < d.dt_lvid
			   OR d.dt_id IN (SELECT dt_id FROM {dmsg} {by readiness} WHERE dm_status IN ({deleted in tx}, {archived in tx}))`))
		return err
	})
	for i := 0; i < len(names) && err == nil; i++ {
		err = s.sweepQueue(ctx, names[i])
	}
	return false, err
}

func (s *store) sweepQueue(ctx context.Context, name string) (err error) {
	for more := true; more && err == nil; {
		err = s.write(ctx, call{queues: []string{name}}, func(s *session, queues destinations) (err error) {
			var q destination
			if q, more = queues[name]; more {
				more, err = s.sweepOnce(ctx, q)
			}
			return err
		})
	}
	return err
}

// sweepOnce sweeps one batch, and reports whether there may be another. It
// finds rows without a lock: to lock a range would touch the live row after it.
func (s *session) sweepOnce(ctx context.Context, q destination) (more bool, err error) {
	first := q.archive() + 1
	if !q.valid {
		first = q.archive()
	}
	const settled = `SELECT dm_id FROM {dmsg} {by readiness} WHERE dm_status = ? AND dt_lvid = ? LIMIT ?`
	var ids []int64
	for _, find := range []statement{
		stmt(`SELECT dm_id FROM {dmsg} {by queue} WHERE dt_id = ? AND dt_lvid >= ? AND dt_lvid < ? LIMIT ?`, q.id, first, q.version, sweepBatch),
		stmt(settled, deletedInTx, q.version, sweepBatch),
		stmt(settled, archivedInTx, q.archive(), sweepBatch),
	} {
		if ids, err = column[int64](ctx, s, find); err != nil {
			return false, err
		}
		if len(ids) > 0 {
			return true, s.sweepRows(ctx, q, ids)
		}
	}
	if q.valid {
		return false, s.execAll(ctx, stmt(`UPDATE {dsub} SET dt_lvid = ? WHERE ds_id = ? AND dt_lvid < ?`, q.version, q.receiver(), q.version))
	}
	return false, s.execAll(ctx,
		stmt(`DELETE FROM {dsub} WHERE ds_id = ?`, q.receiver()),
		stmt(`DELETE FROM {dsub} WHERE ds_id = ?`, q.subscriber()),
		stmt(`DELETE FROM {dest} WHERE dt_id = ?`, q.id))
}

func (s *session) sweepRows(ctx context.Context, q destination, ids []int64) error {
	slices.Sort(ids)
	rows, err := s.deliveriesByID(ctx, ids, "{for update}")
	if err != nil || len(rows) == 0 {
		return err
	}
	if !q.valid || rows[0].version != q.archive() {
		return s.remove(ctx, q, rows)
	}
	// Another sweep may have counted some while this one waited for their locks.
	rows = keep(rows, func(d delivery) bool { return d.status == archivedInTx })
	return s.execAll(ctx, append(s.forIDs(idsOf(rows), `UPDATE {dmsg} {by key} SET dm_status = {archived} WHERE dm_id IN ?`),
		countDeparted(q, int64(len(rows)))...)...)
}
