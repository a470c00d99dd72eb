package jeus

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/store/sqldb"
)

// scanCursor is where the last Read of a busy queue ended.
//
// Postgres keeps the index entry of each row that was read until it vacuums, so
// a Read from the start walks over all of them. One from the bookmark does not,
// but misses a row that appears behind it: one that commits late, or that another
// Read locked and gave back. So Read starts afresh twice a second, before it
// comes up short, and after this driver has given rows back.
//
// Concurrent Reads each work on a copy, and the last to end stores its own. Any
// copy will do, since each carries the age and the rewinds that bound its use.
type scanCursor struct {
	version int64
	// from is, for each queued status, the least dm_visible_at to look at.
	from [deletedInTx]int64
	// fresh is the store's clock at the last Read from the start.
	fresh int64
	// rewinds is the store's count from before that Read.
	rewinds int64
	// read counts the rows since the queue was last empty.
	read int
}

const (
	bookmarkLife = int64(500 * time.Millisecond / time.Microsecond)
	// bookmarkLag keeps it behind the commits that are under way.
	bookmarkLag = int64(200 * time.Millisecond / time.Microsecond)
	// bookmarkAfter is the number of rows that are cheap enough to walk over.
	bookmarkAfter = 1000
)

// cursorOf returns a queue's bookmark, and whether its last Read found anything.
func (s *store) cursorOf(name string) (_ scanCursor, busy bool) {
	stored, _ := s.cursors.Load(name)
	b, busy := stored.(scanCursor)
	return b, busy
}

// lockFromCursor is lockVisible for a reader that has a bookmark. It also returns the
// bookmark as it will be once the rows are leased.
func (s *session) lockFromCursor(ctx context.Context, b scanCursor, q destination, limit int) (rows []delivery, _ scanCursor, err error) {
	if !s.KeepsDeadRows || s.inCallerTx {
		rows, err = s.lockVisible(ctx, q, limit)
		return rows, b, err
	}
	rewinds, age := s.rewinds.Load(), q.now-b.fresh
	if b.version == q.version && b.rewinds == rewinds && b.read >= bookmarkAfter && age >= 0 && age < bookmarkLife {
		// The loop over the statuses stops, and so stops locking, at the limit.
		rows, err = s.queryDeliveries(ctx, stmt(`
			SELECT found.* FROM unnest(?::bigint[]) WITH ORDINALITY AS mark (since, n), LATERAL (`+selectDeliveries+`
				WHERE dm_status = mark.n - 1 AND dt_lvid = ? AND dm_visible_at BETWEEN mark.since AND ?
				ORDER BY dm_visible_at, dm_id LIMIT ? {skip locked}) found
			LIMIT ?`, "{"+sqldb.IDList(b.from[:])+"}", q.version, q.now, limit, limit))
	}
	if err == nil && len(rows) < limit {
		b = scanCursor{version: q.version, fresh: q.now, rewinds: rewinds, read: b.read}
		rows, err = s.lockVisible(ctx, q, limit)
	}
	if leased := cutToResultSize(rows); len(leased) > 0 {
		// The priorities before the last row's have nothing left.
		last := leased[len(leased)-1]
		for status := range last.status {
			b.from[status] = q.now - bookmarkLag
		}
		b.from[last.status] = min(last.visibleAt, q.now-bookmarkLag)
		b.read += len(leased)
	}
	return rows, b, err
}
