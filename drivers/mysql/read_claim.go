package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqlclaim"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// lockFirst finds and locks messages in one statement, where lockVisible needs several. It
// tries only the first req.Max candidates after position. FOR UPDATE does not apply to the
// derived table, so the index scan takes no locks.
func lockFirst(ctx context.Context, q sqldb.Querier, v view, req driver.ReadRequest, position string) ([]row, error) {
	rows, err := v.selectRows(ctx, q, driver.ResultBytes/req.Max, fmt.Sprintf(`
		FROM (SELECT w.id %s LIMIT %d) candidates
		STRAIGHT_JOIN %s ON w.id = candidates.id
		WHERE w.done = 0 AND w.next_try <= %s
		FOR UPDATE SKIP LOCKED`, fromVisible(req.Queue, position), req.Max, v.byID, mysqltext.Now))
	slices.SortFunc(rows, inReadingOrder)
	return slices.CompactFunc(rows, func(a, b row) bool { return a.ID == b.ID }), err
}

func inReadingOrder(a, b row) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.VisibleAt.Compare(b.VisibleAt), cmp.Compare(a.ID, b.ID))
}

// lockOwn locks visible messages of oneq_workerqueue in the driver's own transaction.
// lockFirst is nearly always enough, and lockVisible finds the rest if it is not.
func (s *store) lockOwn(ctx context.Context, q sqldb.Querier, req driver.ReadRequest, position string) ([]row, error) {
	rows, err := lockFirst(ctx, q, s.own.View(req.Queue), req, position)
	if err != nil || len(rows) == req.Max {
		return rows, err
	}
	rows, err = s.lockVisible(ctx, q, s.own, req, rows)
	slices.SortFunc(rows, inReadingOrder)
	return rows, err
}

// lockVisible locks visible messages in reading order and appends them to rows, until there
// are req.Max rows or no more messages. See package mysqlclaim for the method.
func (s *store) lockVisible(ctx context.Context, q sqldb.Querier, t table, req driver.ReadRequest, rows []row) ([]row, error) {
	v, inline := t.View(req.Queue), driver.ResultBytes/req.Max
	added, err := mysqlclaim.Lock(mysqlclaim.Search[row]{
		Max: req.Max - len(rows), FirstLimit: req.Max + 16,
		Candidates: func(limit int) ([]int64, bool, error) { return s.candidates(ctx, q, t, req.Queue, limit) },
		LockRows: func(ids []int64, want int) ([]row, int, error) {
			n := min(want, len(ids), statement.MaxIDs)
			if !isCallerTx(q) {
				n = min(max(n, ascendingPrefix(ids)), statement.MaxIDs)
			}
			locked, err := lockCandidates(ctx, q, t, v, ids[:n], want, inline)
			return locked, n, err
		},
	}, rowIDs(rows)...)
	if err != nil || len(rows) == 0 {
		return added, err
	}
	return append(rows, added...), nil
}

// ascendingPrefix returns the length of the longest prefix of ids that is in ascending order.
// Within that prefix, primary key order is the reading order, so one statement with a LIMIT
// can skip many locked rows and still take the right messages.
func ascendingPrefix(ids []int64) int {
	n := 1
	for n < len(ids) && ids[n] > ids[n-1] {
		n++
	}
	return n
}

// lockCandidates locks up to want of the candidates that are still visible, and returns their
// rows in the candidates' order.
func lockCandidates(ctx context.Context, q sqldb.Querier, t table, v view, part []int64, want, inline int) ([]row, error) {
	ids := part
	if isCallerTx(q) {
		var err error
		if ids, err = t.Lockable(ctx, q, part, statement.SkipLocked); err != nil || len(ids) == 0 {
			return nil, err
		}
	}
	rows, err := v.selectRows(ctx, q, inline, fmt.Sprintf(`
		FROM %s
		WHERE w.id IN (%s) AND %s AND %s <= %s
		ORDER BY w.id LIMIT %d FOR UPDATE SKIP LOCKED`, v.byID, sqldb.IDList(ids), v.where, v.visible, mysqltext.Now, want))
	place := make(map[int64]int, len(part))
	for i, id := range part {
		place[id] = i
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(place[a.ID], place[b.ID]) })
	return rows, err
}

// candidates returns the IDs of up to n visible messages that the transaction q could claim,
// and reports whether there are no more.
func (s *store) candidates(ctx context.Context, q sqldb.Querier, t table, queue string, n int) (ids []int64, exhausted bool, err error) {
	if isCallerTx(q) {
		ran, err := s.onSpareConn(ctx, func(conn sqldb.Conn) (err error) {
			ids, exhausted, err = s.candidatesForTx(ctx, q, conn, t, queue, n)
			return err
		})
		if ran {
			return ids, exhausted, err
		}
	}
	ids, err = t.Candidates(ctx, q, queue, n)
	return ids, len(ids) < n, err
}
