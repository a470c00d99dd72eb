package jeus

import (
	"context"
	"math/bits"

	"github.com/oneq-go/queue/driver"
)

// bodyRange is message rows with consecutive IDs that a target gets alike.
type bodyRange struct {
	*target
	// sample is one of them, for the priority and the delay.
	sample      *body
	first, last int64
	// position is its place among the call's ranges.
	position int
}

// insertRanges binds as few values as it can, since to bind a whole row costs
// nearly as much as to store it. So the subscriber-message rows are copied from
// ranges of the message rows, and most requests are one range for each target.
//
// With one writer the rows of a table draw consecutive IDs: AUTOINCREMENT leaves
// a gap only for a row that fails, and here that fails them all.
func (s *session) insertRanges(ctx context.Context, to destination, bodies []body, refCounts []int64, targets []target) ([]int64, error) {
	held := referencedBodies(refCounts)
	moving := !s.inCallerTx && !s.writers.storesMessages
	if err := s.checkSpaceForRows(ctx, storedSize(bodies, refCounts), moving); err != nil {
		return nil, err
	}
	lastBody, err := insertSelect(ctx, s, insertIntoBodies+`WITH v (holders, headers, body)`,
		stmt(`SELECT ?, holders, ?, ?, length(headers), headers, length(body), body FROM v`, bytesMessage, to.id, to.version),
		held, func(args []any, i int) []any {
			return append(args, refCounts[i], notNull(bodies[i].headers), notNull(bodies[i].Body))
		})
	if err != nil {
		return nil, err
	}
	bodyIDs := make([]int64, len(bodies))
	for n, i := range held {
		bodyIDs[i] = lastBody - int64(len(held)-1-n)
	}
	ranges, rows := rangesOf(targets, bodies, bodyIDs)
	// IDs are drawn in the order of the rows. CROSS JOIN keeps the ranges in the outer
	// loop, but under reverse_unordered_selects only an ORDER BY keeps each one
	// rising. That costs a sort. A caller's transaction may be from any pool.
	order := ""
	if rows > len(ranges) && (s.inCallerTx || s.sqlite.reverseSelects) {
		order = ` ORDER BY position, mg_id`
	}
	last, err := insertSelect(ctx, s, insertIntoDeliveries+`WITH v (priority, visible_at, subscriber, queue, version, first_id, last_id, position)`,
		stmt(`
			SELECT ? - priority, priority, mg_header_length + mg_length, ?, visible_at, mg_id, subscriber, queue, version
			FROM v CROSS JOIN {mesge} WHERE mg_id BETWEEN first_id AND last_id`+order, int(driver.Critical), to.now),
		ranges, func(args []any, r bodyRange) []any {
			return append(args, int(r.sample.Priority), s.after(to.now, r.sample.Delay), r.subscriber, r.queue.id, r.queue.version, r.first, r.last, r.position)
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

// rowOverhead is a generous size for a row with its index entries, but no body.
const rowOverhead = 128

// storedSize estimates the space that rows take. A body that is a little over half
// a page takes a whole one, and the reserve absorbs what is left over.
func storedSize(bodies []body, refCounts []int64) (size int64) {
	for i, n := range refCounts {
		if n > 0 {
			size += int64(bodies[i].size())*9/8 + (1+n)*rowOverhead
		}
	}
	return size
}

// rangesOf returns what the targets get, in order, and how many rows that is.
func rangesOf(targets []target, bodies []body, bodyIDs []int64) (ranges []bodyRange, rows int) {
	for n := range targets {
		var r *bodyRange
		for _, i := range targets[n].bodies {
			b, id := &bodies[i], bodyIDs[i]
			if r == nil || id != r.last+1 || b.Priority != r.sample.Priority || b.Delay != r.sample.Delay {
				ranges = append(ranges, bodyRange{target: &targets[n], sample: b, first: id, position: len(ranges)})
				r = &ranges[len(ranges)-1]
			}
			r.last = id
			rows++
		}
	}
	return ranges, rows
}

// insertSelect runs an INSERT whose query selects from a row of VALUES for each item,
// and returns the last ID drawn. Head ends in a WITH that names the columns, since
// short_column_names and full_column_names change the names that SQLite gives.
func insertSelect[T any](ctx context.Context, s *session, head string, query statement, items []T, values func([]any, T) []any) (last int64, err error) {
	const mostRows = 256
	var args []any
	for len(items) > 0 && err == nil {
		// Powers of two make few enough statements to keep them all prepared.
		n := min(mostRows, 1<<(bits.Len(uint(len(items)))-1))
		args = args[:0]
		for _, item := range items[:n] {
			args = values(args, item)
		}
		text := head + " AS (VALUES " + placeholders(n, len(args)/n) + ") " + query.text
		args = append(args, query.args...)
		last, err = s.insertID(ctx, stmt(text, args...))
		items = items[n:]
	}
	return last, err
}
