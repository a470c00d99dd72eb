package jeus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/chunk"
)

// A sweep deletes the rows that no call can see any more: the rows of versions that
// Purge or Drop ended, and the rows that a caller's transaction marked as deleted.
// Until they are swept, such rows only take up space.
const (
	// sweepBatch is the most rows in one transaction.
	sweepBatch = 2000
	// sweepBytes is the size of bodies at which a transaction ends early, because SQLite
	// reads a whole body to delete it.
	sweepBytes = 16 << 20
	sweepDelay = time.Second
	// sweepAfterTxPeriod is how long sweeps keep running after a Delete or Archive in a
	// caller's transaction. The driver cannot tell when that transaction commits.
	sweepAfterTxPeriod = time.Minute
)

// sweepNow sweeps a queue before the call returns, so that a program that purges and
// then exits still frees the space. If it fails, the background sweeper finishes the
// work.
func (s *store) sweepNow(ctx context.Context, name string) {
	err := s.sweepQueue(ctx, name)
	if err == nil {
		return
	}
	s.sweeper.Kick()
	if ctx.Err() == nil {
		s.logger.WarnContext(ctx, "oneq: the messages are gone, but their rows take up space until a later sweep succeeds", "error", err)
	}
}

func (s *store) sweepAfterTx() {
	s.lastSettleInTx.Store(time.Now().Unix())
	s.sweeper.Kick()
}

func (s *store) sweepBeforeClose() {
	if s.lastSettleInTx.Load() != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		// The next driver that opens the store sweeps any rows that remain.
		if _, err := s.sweepAll(ctx); err != nil && ctx.Err() == nil {
			s.logger.WarnContext(ctx, "oneq: cannot remove finished rows before closing", "error", err)
		}
	}
}

// sweepAll sweeps every queue that has rows to sweep. If there are none, it writes
// nothing.
func (s *store) sweepAll(ctx context.Context) (more bool, err error) {
	if time.Since(time.Unix(s.lastSettleInTx.Load(), 0)) < sweepAfterTxPeriod {
		s.sweeper.Kick()
	}
	// The query reads two index entries for each queue, however many rows there are to
	// sweep. Postgres needs the ORDER BY to avoid a table scan, while on MySQL it could
	// cause a sort.
	first := ` LIMIT 1`
	if s.kind == Postgres {
		first = ` ORDER BY m.dm_visible_at LIMIT 1`
	}
	var names []string
	err = s.readOnly(ctx, nil, func(s *session) (err error) {
		names, err = queryColumn[string](ctx, s, stmt(`
			SELECT d.dt_name FROM {dest} d JOIN {dsub} s ON s.ds_id = d.dt_id
			WHERE s.dt_lvid < d.dt_lvid
			   OR (SELECT 1 FROM {dmsg} m {ready index} WHERE m.dm_status = {deleted in tx} AND m.dt_lvid = d.dt_lvid`+first+`) = 1
			   OR (SELECT 1 FROM {dmsg} m {ready index} WHERE m.dm_status = {archived in tx} AND m.dt_lvid = d.dt_id`+first+`) = 1`))
		return err
	})
	// An error on one queue does not stop the sweep of the others.
	for i := 0; i < len(names) && ctx.Err() == nil; i++ {
		err = cmp.Or(err, s.sweepQueue(ctx, names[i]))
	}
	return false, cmp.Or(err, s.sweepNotes(ctx))
}

// sweepCursor is the last row that a sweep removed from a queue's ended versions. Those
// versions never gain rows, so the sweep can resume there. Searching from the start
// would scan the dead index entries of all removed rows, and eventually time out.
type sweepCursor struct{ queue, version, id int64 }

func (s *store) sweepQueue(ctx context.Context, name string) error {
	var cursor sweepCursor
	_, err := chunk.Run(ctx, chunkTooLarge, func(limit int) (_ int64, done bool, err error) {
		var next sweepCursor
		err = s.write(ctx, writeOptions{queues: []string{name}}, func(s *session, queues destinations) (err error) {
			next, done = cursor, true
			if q, found := queues[name]; found {
				done, err = s.sweepOnce(ctx, q, &next, min(limit, sweepBatch))
			}
			return err
		})
		if err == nil {
			cursor = next
		}
		return 0, done, err
	})
	if err != nil {
		return fmt.Errorf("sweep queue %q: %w", name, err)
	}
	return nil
}

// chunkTooLarge reports that a chunk may succeed with fewer rows, because it reached a
// server's statement timeout or did not fit SQLite's disk.
func chunkTooLarge(err error) bool {
	return isStatementTimeout(err) || sqliteerr.Full(err)
}

// sweepOnce sweeps up to limit rows, and reports done if it found none. It searches
// without locks, because locking a range would also lock the live row after the range.
func (s *session) sweepOnce(ctx context.Context, q destination, cursor *sweepCursor, limit int) (done bool, err error) {
	ids, err := s.obsoleteRows(ctx, q, cursor, limit)
	if err != nil {
		return false, err
	}
	if len(ids) > 0 {
		cursor.id, err = s.sweepRows(ctx, q, ids)
		return false, err
	}
	const settled = `SELECT dm_id FROM {dmsg} {ready index} WHERE dm_status = ? AND dt_lvid = ? LIMIT ?`
	for _, find := range []statement{stmt(settled, deletedInTx, q.version, limit), stmt(settled, archivedInTx, q.archiveVersion(), limit)} {
		if ids, err = queryColumn[int64](ctx, s, find); err != nil {
			return false, err
		}
		if len(ids) > 0 {
			_, err = s.sweepRows(ctx, q, ids)
			return false, err
		}
	}
	if q.valid {
		return true, s.execAll(ctx, stmt(`UPDATE {dsub} SET dt_lvid = ? WHERE ds_id = ? AND dt_lvid < ?`, q.version, q.directSubscriberID(), q.version))
	}
	return true, s.execAll(ctx,
		stmt(`DELETE FROM {dsub} WHERE ds_id = ?`, q.directSubscriberID()),
		stmt(`DELETE FROM {dsub} WHERE ds_id = ?`, q.topicSubscriberID()),
		stmt(`DELETE FROM {dest} WHERE dt_id = ?`, q.id))
}

// obsoleteRows returns the IDs of the next rows after the cursor. They all belong to
// one ended version, and it moves the cursor to that version. A dropped queue's archive
// counts as an ended version.
func (s *session) obsoleteRows(ctx context.Context, q destination, cursor *sweepCursor, limit int) ([]int64, error) {
	if cursor.queue != q.id {
		*cursor = sweepCursor{queue: q.id, version: q.archiveVersion()}
		if q.valid {
			cursor.version++
		}
	}
	for cursor.version < q.version {
		ids, err := queryColumn[int64](ctx, s, stmt(`
			SELECT dm_id FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid = ? AND dm_id > ? ORDER BY dm_id LIMIT ?`,
			q.id, cursor.version, cursor.id, limit))
		if err != nil || len(ids) > 0 {
			return ids, err
		}
		next := q.version
		_, err = s.queryOne(ctx, stmt(`
			SELECT dt_lvid FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid > ? AND dt_lvid < ? ORDER BY dt_lvid LIMIT 1`,
			q.id, cursor.version, q.version), &next)
		if err != nil {
			return nil, err
		}
		cursor.version, cursor.id = next, 0
	}
	return nil, nil
}

// sweepRows sweeps the rows in ID order until it reaches sweepBytes, and returns the
// last ID that it handled.
func (s *session) sweepRows(ctx context.Context, q destination, ids []int64) (last int64, err error) {
	slices.Sort(ids)
	last = ids[len(ids)-1]
	rows, err := s.deliveriesByID(ctx, ids, "{for update}")
	if err != nil || len(rows) == 0 {
		return last, err
	}
	if q.valid && rows[0].version == q.archiveVersion() {
		// Another sweep may have handled some of these rows while this sweep waited for
		// their locks. Do not count those rows twice.
		rows = filter(rows, func(d delivery) bool { return d.status == archivedInTx })
		return last, s.execAll(ctx, append(s.forIDs(idsOf(rows), `UPDATE {dmsg} {primary index} SET dm_status = {archived} WHERE dm_id IN ?`),
			addToDepartedCount(q, int64(len(rows)))...)...)
	}
	slices.SortFunc(rows, func(a, b delivery) int { return cmp.Compare(a.id, b.id) })
	var size int64
	for i, d := range rows {
		if size += d.size; size >= sweepBytes {
			rows, last = rows[:i+1], d.id
			break
		}
	}
	return last, s.remove(ctx, q, rows)
}
