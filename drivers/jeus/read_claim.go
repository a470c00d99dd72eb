package jeus

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// whereVisible selects a queue's first visible rows. It walks one range of the
// index for each priority and sorts nothing, so its cost does not grow with the
// rows that it leaves.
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
	cursor   scanCursor
	// truncated says that further rows were locked, and did not fit the result.
	truncated bool
}

func (s *session) claim(ctx context.Context, q destination, cursor scanCursor, req driver.ReadRequest) (claim, error) {
	locked, cursor, err := s.lockFromCursor(ctx, cursor, q, req.Max)
	if err != nil || len(locked) == 0 {
		return claim{}, err
	}
	rows, until := cutToResultSize(locked), s.after(q.now, req.Visibility)
	for i := range rows {
		rows[i].readCount++
		rows[i].visibleAt = until
	}
	c := claim{queue: q, rows: rows, cursor: cursor, truncated: len(rows) < len(locked)}
	err = s.withSavepoint(ctx, func() (err error) {
		c.contents, err = s.lease(ctx, q, rows, until)
		return err
	})
	return c, err
}

// lease hides locked rows until a time, and returns the content of each.
func (s *session) lease(ctx context.Context, q destination, rows []delivery, until int64) (map[int64]content, error) {
	contents, err := s.fetchContents(ctx, q, rows,
		s.forIDs(idsOf(rows), `UPDATE {dmsg} {primary index} SET dm_lvid = dm_lvid + 1, dm_visible_at = ? WHERE dm_id IN ?`, until)...)
	if err != nil || len(contents) == len(rows) {
		return contents, err
	}
	// MySQL locks rows that are newer than the caller's snapshot.
	unseen := filter(slices.Clone(rows), func(d delivery) bool {
		_, seen := contents[d.body]
		return !seen
	})
	for _, d := range unseen {
		contents[d.body] = content{damage: errors.New("the body is missing")}
	}
	return contents, s.readLatest(ctx, func(s *session) error {
		newer, err := s.fetchContents(ctx, q, unseen)
		maps.Copy(contents, newer)
		return err
	})
}

// lockVisible locks up to limit rows that no one else has locked, in reading order.
func (s *session) lockVisible(ctx context.Context, q destination, limit int) ([]delivery, error) {
	if !s.GapLocks {
		return s.queryDeliveries(ctx, selectVisible(q, limit, "{skip locked}"))
	}
	// To lock a range would hide the next queue's first row from its reader, and
	// keep senders waiting for a caller's commit. So rows are found without a
	// lock, and then locked by key.
	var locked []delivery
	tried := map[int64]bool{}
	for reach, more := limit, true; more && len(locked) < limit; reach *= 4 {
		fresh, full, err := s.candidates(ctx, q, reach)
		if err != nil {
			return nil, err
		}
		fresh, more = filter(fresh, func(d delivery) bool { return !tried[d.id] }), full
		for len(fresh) > 0 && len(locked) < limit {
			n := min(len(fresh), limit-len(locked))
			rows, err := s.deliveriesByID(ctx, idsOf(fresh[:n]), "{skip locked}")
			if err != nil {
				return nil, err
			}
			for _, d := range fresh[:n] {
				tried[d.id] = true
			}
			fresh = fresh[n:]
			locked = append(locked, filter(rows, func(d delivery) bool { return d.queuedIn(q) && d.visibleAt <= q.now })...)
		}
	}
	slices.SortFunc(locked, readingOrder)
	return locked, nil
}

// candidates returns rows that seem visible, in reading order, and whether there
// may be more. Only their IDs can be relied on.
func (s *session) candidates(ctx context.Context, q destination, limit int) (rows []delivery, more bool, err error) {
	if !s.inCallerTx {
		// The index alone answers this.
		ids, err := queryColumn[int64](ctx, s, stmt(`SELECT dm_id FROM {dmsg} `+whereVisible, q.version, q.now, limit))
		for _, id := range ids {
			rows = append(rows, delivery{id: id})
		}
		return rows, len(ids) == limit, err
	}
	// Only the caller's snapshot has what its transaction has written, and only
	// another connection has what others did since.
	if rows, err = s.queryDeliveries(ctx, selectVisible(q, limit, "")); err != nil {
		return nil, false, err
	}
	more = len(rows) == limit
	_, err = s.onSpareConn(ctx, func(s *session) error {
		current, err := s.deliveriesByID(ctx, idsOf(rows), "")
		if err != nil {
			return err
		}
		newer, err := s.queryDeliveries(ctx, selectVisible(q, limit, ""))
		// To lock a row that another reader now holds would keep its Delete waiting.
		readCounts := make(map[int64]int64, len(current))
		for _, d := range current {
			readCounts[d.id] = d.readCount
		}
		rows = append(filter(rows, func(d delivery) bool { return readCounts[d.id] <= d.readCount }), newer...)
		more = more || len(newer) == limit
		return err
	})
	slices.SortFunc(rows, readingOrder)
	seen := make(map[int64]bool, len(rows))
	return filter(rows, func(d delivery) bool {
		first := !seen[d.id]
		seen[d.id] = true
		return first
	}), more, err
}

func readingOrder(a, b delivery) int {
	return cmp.Or(cmp.Compare(a.status, b.status), cmp.Compare(a.visibleAt, b.visibleAt), cmp.Compare(a.id, b.id))
}
