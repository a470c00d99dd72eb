package jeus

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/cursor"
	"github.com/oneq-go/queue/internal/store/mysqlclaim"
)

// whereVisible selects a queue's first visible rows. It scans one index range for each
// priority and needs no sort, so its cost does not grow with the length of the queue.
const whereVisible = `{ready index}
	WHERE dm_status IN {queued} AND dt_lvid = ? AND dm_visible_at <= ?
	ORDER BY dm_status, dm_visible_at, dm_id LIMIT ? `

func selectVisible(q destination, limit int, lock string) statement {
	return stmt(selectDeliveries+whereVisible+lock, q.version, q.now, limit)
}

// claim is what a Read's transaction leased.
type claim struct {
	queue    destination
	rows     []delivery
	contents map[int64]content
	// scan is where the search for the rows started.
	scan cursor.Scan[scanPosition]
	// last is the last of rows as it was found, before the lease changed it.
	last delivery
	// truncated says that more rows were locked, but did not fit the result's size
	// limit.
	truncated bool
}

// claim locks up to req.Max visible rows, leases those that fit the result, and loads
// their contents.
func (s *session) claim(ctx context.Context, q destination, sc *scanCursor, req driver.ReadRequest) (claim, error) {
	locked, scan, err := s.lockFromCursor(ctx, sc, q, req.Max)
	if err != nil || len(locked) == 0 {
		return claim{}, err
	}
	rows, until := cutToResultSize(locked), s.after(q.now, req.Visibility)
	last := rows[len(rows)-1]
	if rows, err = s.loadNotes(ctx, rows, true); err != nil {
		return claim{}, err
	}
	for i := range rows {
		rows[i].readCount++
		rows[i].readyAt, rows[i].visibleAt = rows[i].visibleAt, until
	}
	c := claim{queue: q, rows: rows, scan: scan, last: last, truncated: len(rows) < len(locked)}
	err = s.withSavepoint(ctx, func() (err error) {
		c.contents, err = s.lease(ctx, q, rows, until)
		return err
	})
	return c, err
}

// lease hides the locked rows until the given time, and returns their contents by
// mg_id.
func (s *session) lease(ctx context.Context, q destination, rows []delivery, until int64) (map[int64]content, error) {
	contents, err := s.fetchContents(ctx, q, rows,
		s.forIDs(idsOf(rows), `UPDATE {dmsg} {primary index} SET dm_lvid = dm_lvid + 1, dm_visible_at = ? WHERE dm_id IN ?`, until)...)
	if err != nil {
		return nil, err
	}
	return contents, s.fetchNewerContents(ctx, q, rows, contents)
}

// lockVisible locks up to limit rows that no one else has locked, in reading order.
func (s *session) lockVisible(ctx context.Context, q destination, limit int) ([]delivery, error) {
	if !s.GapLocks {
		return s.queryDeliveries(ctx, selectVisible(q, limit, "{skip locked}"))
	}
	// On InnoDB, locking an index range would hide the next queue's first row from
	// its reader, and make senders wait until a caller's transaction commits. So
	// the rows are found without locks, and then locked by primary key.
	locked, err := mysqlclaim.Lock(mysqlclaim.Search[delivery]{
		Max: limit, FirstLimit: limit,
		Candidates: func(limit int) ([]int64, bool, error) { return s.candidates(ctx, q, limit) },
		LockRows: func(ids []int64, want int) ([]delivery, int, error) {
			tried := slices.Clone(ids[:min(len(ids), want)])
			slices.Sort(tried)
			rows, err := s.deliveriesByID(ctx, tried, "{skip locked}")
			return filter(rows, func(d delivery) bool { return d.queuedIn(q) && d.visibleAt <= q.now }), len(tried), err
		},
	})
	slices.SortFunc(locked, readingOrder)
	return locked, err
}

// candidates returns the IDs of rows that seem visible, in reading order, without
// locking them. An ID may appear twice. exhausted says that there are no more.
func (s *session) candidates(ctx context.Context, q destination, limit int) (ids []int64, exhausted bool, err error) {
	if !s.inCallerTx {
		// The index covers this query, so no table rows are read.
		ids, err := queryColumn[int64](ctx, s, stmt(`SELECT dm_id FROM {dmsg} `+whereVisible, q.version, q.now, limit))
		return ids, len(ids) < limit, err
	}
	// Search twice. Only the caller's transaction sees its own writes, and only another
	// connection sees what was committed after the caller's snapshot.
	rows, err := s.queryDeliveries(ctx, selectVisible(q, limit, ""))
	if err != nil {
		return nil, false, err
	}
	exhausted = len(rows) < limit
	_, err = s.onSpareConn(ctx, func(s *session) error {
		current, err := s.deliveriesByID(ctx, idsOf(rows), "")
		if err != nil {
			return err
		}
		newer, err := s.queryDeliveries(ctx, selectVisible(q, limit, ""))
		// Skip rows that another reader has leased since the snapshot. Locking one would
		// block that reader's Delete until the caller commits.
		readCounts := make(map[int64]int64, len(current))
		for _, d := range current {
			readCounts[d.id] = d.readCount
		}
		rows = append(filter(rows, func(d delivery) bool { return readCounts[d.id] <= d.readCount }), newer...)
		exhausted = exhausted && len(newer) < limit
		return err
	})
	slices.SortFunc(rows, readingOrder)
	for _, d := range rows {
		ids = append(ids, d.id)
	}
	return ids, exhausted, err
}

func readingOrder(a, b delivery) int {
	return cmp.Or(cmp.Compare(a.status, b.status), cmp.Compare(a.visibleAt, b.visibleAt), cmp.Compare(a.id, b.id))
}
