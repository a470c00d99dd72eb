package jeus

import (
	"context"
	"math"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/chunk"
)

// maxAtomicPurge is the most messages that Purge removes in one commit. Purge counts
// them under the exclusive queue lock, which blocks all other calls on the queue.
const maxAtomicPurge = 10_000

// Purge ends the queue's version, which hides all its rows at once. A long queue is
// first emptied in chunks, without blocking other calls.
func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	var long bool
	err := s.readOnlyQueueIndexed(ctx, req.Queue, func(s *session, q destination) (err error) {
		long, err = s.queryOne(ctx, stmt(`SELECT dm_id FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid = ? ORDER BY dm_id LIMIT 1 OFFSET ?`,
			q.id, q.version, maxAtomicPurge), new(int64))
		return err
	})
	var inChunks, atOnce int64
	if long || isStatementTimeout(err) {
		inChunks, err = s.removeInChunks(ctx, req.Queue, func(q destination) removal {
			// Locked rows can be skipped, because ending the version removes them
			// afterwards.
			return removal{version: q.version, archivedBy: math.MaxInt64, lock: "{skip locked}"}
		})
	}
	if err != nil {
		return driver.PurgeResult{}, err
	}
	err = s.lockExclusive(ctx, req.Queue, func(s *session, q destination) (err error) {
		var rows int64
		if rows, atOnce, err = s.countRows(ctx, q); err != nil {
			return err
		}
		return s.execAll(ctx, append(addToDepartedCount(q, rows),
			stmt(`UPDATE {dest} SET dt_lvid = dt_lvid + 1 WHERE dt_name = ? AND dt_queue = TRUE`, req.Queue))...)
	})
	if err != nil {
		return driver.PurgeResult{}, err
	}
	s.sweepNow(ctx, req.Queue)
	return driver.PurgeResult{Removed: inChunks + atOnce}, s.side.Purged(ctx, req.Queue)
}

// countRows counts the rows of an exclusively locked queue, and how many of them are
// not marked as deleted. It counts in pages, so that no statement reaches a statement
// timeout.
func (s *session) countRows(ctx context.Context, q destination) (rows, messages int64, err error) {
	const limit = 1000
	for after := int64(0); ; {
		p, err := s.pageAfter(ctx, q, q.version, after, limit, stmt(`dm_status <> {deleted in tx}`))
		rows, messages, after = rows+p.rows, messages+p.matches, p.last
		if err != nil || p.rows < limit {
			return rows, messages, err
		}
	}
}

// PruneArchive deletes in chunks, so that it holds no lock for long.
func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	removed, err := s.removeInChunks(ctx, req.Queue, func(q destination) removal {
		return removal{version: q.archiveVersion(), archivedBy: s.before(q.now, req.OlderThan), lock: "{for update}"}
	})
	return driver.PruneArchiveResult{Removed: removed}, err
}

// removal selects the rows of one version whose dm_archived_at is at most archivedBy.
type removal struct {
	version, archivedBy int64
	// lock is the locking clause.
	lock string
}

// removeInChunks removes rows in ID order, and returns the number of messages removed.
// It stops at the highest ID that existed when it began.
func (s *store) removeInChunks(ctx context.Context, name string, choose func(destination) removal) (int64, error) {
	var (
		queue      destination
		r          removal
		after, end int64
	)
	err := s.readOnlyQueueIndexed(ctx, name, func(s *session, q destination) error {
		queue, r = q, choose(q)
		_, err := s.queryOne(ctx, stmt(`SELECT dm_id FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid = ? ORDER BY dm_id DESC LIMIT 1`, q.id, r.version), &end)
		return err
	})
	if err != nil || end == 0 {
		return 0, err
	}
	return chunk.Run(ctx, chunkTooLarge, func(limit int) (removed int64, done bool, err error) {
		var (
			p   page
			ids []int64
		)
		// The search may scan many rows that are too recent to remove, so it runs without
		// locks.
		err = s.readOnlyIndexed(ctx, func(s *session) (err error) {
			if p, err = s.pageAfter(ctx, queue, r.version, after, limit, stmt(`dm_archived_at <= ?`, r.archivedBy)); err != nil || p.matches == 0 {
				return err
			}
			ids, err = queryColumn[int64](ctx, s, stmt(`
				SELECT dm_id FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid = ? AND dm_id > ? AND dm_id <= ? AND dm_archived_at <= ?
				ORDER BY dm_id`, queue.id, r.version, after, p.last, r.archivedBy))
			return err
		})
		if err == nil && len(ids) > 0 {
			removed, err = s.removeByID(ctx, name, r, ids)
		}
		if err != nil {
			return 0, false, err
		}
		after = p.last
		return removed, p.rows < int64(limit) || after >= end, nil
	})
}

func (s *store) removeByID(ctx context.Context, name string, r removal, ids []int64) (messages int64, err error) {
	err = s.writeToQueue(ctx, writeOptions{}, name, func(s *session, q destination) error {
		messages = 0
		if r.version != q.version && r.version != q.archiveVersion() {
			// Another Purge or a Drop has ended the version, and counted its rows.
			return nil
		}
		rows, err := s.deliveriesByID(ctx, ids, r.lock)
		if err != nil {
			return err
		}
		rows = filter(rows, func(d delivery) bool { return d.version == r.version })
		for _, d := range rows {
			if d.status != deletedInTx {
				messages++
			}
		}
		return s.remove(ctx, q, rows)
	})
	return messages, err
}

// page summarizes a run of rows of one version, in ID order.
type page struct {
	// matches counts the rows that meet the condition given to pageAfter.
	rows, matches int64
	last          int64
}

func (s *session) pageAfter(ctx context.Context, q destination, version, after int64, limit int, condition statement) (p page, err error) {
	_, err = s.queryOne(ctx, stmt(`
		SELECT COUNT(*), COUNT(CASE WHEN matches THEN 1 END), COALESCE(MAX(dm_id), 0)
		FROM (SELECT dm_id, `+condition.text+` AS matches FROM {dmsg} {queue index}
		      WHERE dt_id = ? AND dt_lvid = ? AND dm_id > ? ORDER BY dm_id LIMIT ?) p`,
		append(condition.args, q.id, version, after, limit)...), &p.rows, &p.matches, &p.last)
	return p, err
}
