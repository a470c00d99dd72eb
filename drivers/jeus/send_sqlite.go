package jeus

import (
	"context"
	"math/bits"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// bodyRange is a run of body rows with consecutive IDs that one target receives with
// the same priority and delay. Either all are in groups or none is.
type bodyRange struct {
	*target
	// sample is one body of the range, and supplies the priority and the delay.
	sample      *body
	first, last int64
	// position is the index of this range among the call's ranges.
	position int
}

// insertRanges is insert for SQLite. It binds as few values as it can, because binding
// a row costs nearly as much as storing it. So the delivery rows are selected from
// ranges of body rows, and most requests need one range for each target.
//
// SQLite has one writer at a time, so the new rows of a table get consecutive IDs.
// AUTOINCREMENT leaves a gap only for a row that fails, and that fails the whole call.
func (s *session) insertRanges(ctx context.Context, to destination, bodies []body, refCounts []int64, targets []target) ([]int64, error) {
	held := referencedBodies(refCounts)
	moving := !s.inCallerTx && !s.writers.storesMessages
	if err := s.checkSpaceForRows(ctx, storedSize(bodies, refCounts), moving); err != nil {
		return nil, err
	}
	lastBody, err := s.insertBodyRows(ctx, to, bodies, refCounts, held)
	if err != nil {
		return nil, err
	}
	bodyIDs := make([]int64, len(bodies))
	for n, i := range held {
		bodyIDs[i] = lastBody - int64(len(held)-1-n)
	}
	ranges, rows := rangesOf(targets, bodies, bodyIDs)
	// IDs are generated in the order in which rows are selected. CROSS JOIN keeps the
	// ranges in the outer loop, but under reverse_unordered_selects the rows within a
	// range stay in order only with ORDER BY, which costs a sort. A caller's transaction
	// always gets the ORDER BY, because its settings are unknown.
	order := ""
	if rows > len(ranges) && (s.inCallerTx || s.sqlite.reverseSelects) {
		order = ` ORDER BY position, mg_id`
	}
	last, err := insertSelect(ctx, s, insertIntoDeliveries+`WITH v (priority, visible_at, archived_at, subscriber, queue, version, first_id, last_id, position)`,
		stmt(`
			SELECT ? - priority, priority, mg_header_length + mg_length, ?, visible_at, archived_at, mg_id, subscriber, queue, version
			FROM v CROSS JOIN {mesge} WHERE last_id > 0 AND mg_id BETWEEN first_id AND last_id`+order, int(driver.Critical), to.now),
		ranges, func(args []any, r bodyRange) []any {
			return append(args, int(r.sample.Priority), s.after(to.now, r.sample.Delay), r.sample.archivedAt(), r.subscriber, r.queue.id, r.queue.version, r.first, r.last, r.position)
		})
	if err != nil {
		return nil, err
	}
	ids := make([]int64, rows)
	for n := range ids {
		ids[n] = last - int64(rows-1-n)
	}
	return ids, nil
}

// insertBodyRows stores the bodies whose indexes are in held, and returns the last ID.
func (s *session) insertBodyRows(ctx context.Context, to destination, bodies []body, refCounts []int64, held []int) (last int64, err error) {
	holders := refCounts[held[0]]
	if !slices.ContainsFunc(held, func(i int) bool { return refCounts[i] != holders || len(bodies[i].headers) > 0 }) {
		// The rows differ only in their bodies.
		return insertSelect(ctx, s, insertIntoBodies+`WITH v (body)`,
			stmt(`SELECT ?, ?, ?, ?, 0, x'', length(body), body FROM v WHERE body IS NOT 0`, bytesMessage, holders, to.id, to.version),
			held, func(args []any, i int) []any { return append(args, notNull(bodies[i].Body)) })
	}
	return insertSelect(ctx, s, insertIntoBodies+`WITH v (holders, headers, body)`,
		stmt(`SELECT ?, holders, ?, ?, length(headers), headers, length(body), body FROM v WHERE holders > 0`, bytesMessage, to.id, to.version),
		held, func(args []any, i int) []any {
			return append(args, refCounts[i], notNull(bodies[i].headers), notNull(bodies[i].Body))
		})
}

// rowOverhead is a generous size for a row with its index entries, but no body.
const rowOverhead = 128

// storedSize estimates the disk space that the new rows take. The estimate can be too
// low, since a body a little over half a page takes a whole page. The disk reserve
// absorbs the difference.
func storedSize(bodies []body, refCounts []int64) (size int64) {
	for i, n := range refCounts {
		if n > 0 {
			size += int64(bodies[i].size())*9/8 + (1+n)*rowOverhead + n*bodies[i].sideSize()
		}
	}
	return size
}

// sideSize estimates the disk space that a delivery's key and group take in the side tables.
func (b body) sideSize() (size int64) {
	if b.Key != nil {
		size += int64(len(b.Key.Name)) + rowOverhead
	}
	if b.Group != "" {
		size += 3*int64(len(b.Group)) + rowOverhead
	}
	return size
}

// rangesOf returns the ranges of bodies that the targets receive, in order, and the
// total number of delivery rows.
func rangesOf(targets []target, bodies []body, bodyIDs []int64) (ranges []bodyRange, rows int) {
	for n := range targets {
		var r *bodyRange
		for _, i := range targets[n].bodies {
			b, id := &bodies[i], bodyIDs[i]
			if r == nil || id != r.last+1 || b.Priority != r.sample.Priority || b.Delay != r.sample.Delay || b.archivedAt() != r.sample.archivedAt() {
				ranges = append(ranges, bodyRange{target: &targets[n], sample: b, first: id, position: len(ranges)})
				r = &ranges[len(ranges)-1]
			}
			r.last = id
			rows++
		}
	}
	return ranges, rows
}

// insertSelect runs an INSERT ... SELECT over a VALUES list that has a row for each
// item, and returns the last generated ID. head must end in a WITH that names the
// columns, because SQLite's default names depend on short_column_names and
// full_column_names. The list may end in rows of zeros, for which query must select
// nothing.
func insertSelect[T any](ctx context.Context, s *session, head string, query statement, items []T, values func([]any, T) []any) (last int64, err error) {
	const mostRows = 256
	var args []any
	for len(items) > 0 && err == nil {
		n := min(mostRows, len(items))
		args = args[:0]
		for _, item := range items[:n] {
			args = values(args, item)
		}
		// Pad the list to a power of two, so that there are few distinct statements and all
		// stay in the prepared statement cache.
		rows, columns := 1<<bits.Len(uint(n-1)), len(args)/n
		for len(args) < rows*columns {
			args = append(args, int64(0))
		}
		text := head + " AS (VALUES " + placeholders(rows, columns) + ") " + query.text
		args = append(args, query.args...)
		last, err = s.insertID(ctx, stmt(text, args...))
		items = items[n:]
	}
	return last, err
}
