package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/chunk"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Purge and PruneArchive list rows without locks and then remove them by key, so they never
// wait for an open transaction that has only inserted rows. Both steps use short statements,
// so that they also succeed under a statement timeout.

// maxListedIDs bounds the IDs that are held in memory.
const maxListedIDs = 1 << 20

var beginSnapshot = []string{"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION"}

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.PurgeResult{}, err
	}
	v := t.View(req.Queue)
	// Skip the jobs that Friendica is running: Friendica will finish or defer them.
	v.where += " AND " + v.settleable
	// Stop at the highest ID that exists now. Otherwise a busy sender could keep the Purge
	// running for ever.
	var last int64
	if err := s.scanIfExists(ctx, t, req.Queue, `SELECT IFNULL(MAX(w.id), 0) FROM `+v.table, &last); err != nil {
		return driver.PurgeResult{}, err
	}
	defer s.scheduleSweep()
	var result driver.PurgeResult
	for {
		ids, err := s.listIDs(ctx, func() pager { return t.Pages(req.Queue, last) })
		if err != nil {
			return result, err
		}
		n, err := s.removeInChunks(ctx, "Purge", req.Queue, v, ids, func(locked []int64) []string { return t.Purge(req.Queue, locked) })
		if result.Removed += n; err != nil {
			return result, err
		}
		if len(ids) < maxListedIDs {
			return result, s.side.Purged(ctx, req.Queue)
		}
	}
}

func (t *ownTable) Purge(queue string, ids []int64) []string {
	return append(statement.ByIDs(deleteOwn+` WHERE done = 0 AND id IN`, ids), insertSentinel, t.countRemoved(queue, int64(len(ids))))
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.PruneArchiveResult{}, err
	}
	var before time.Time
	if err := s.scanIfExists(ctx, t, req.Queue, `SELECT `+mysqltext.Micros(mysqltext.FromNow(-req.OlderThan)), mysqltext.ScanMicros(&before)); err != nil {
		return driver.PruneArchiveResult{}, err
	}
	v, old := archiveView(req.Queue), `w.archived <= `+mysqltext.Time(before)
	all := `FROM ` + v.byID + ` WHERE ` + v.where
	v.where += ` AND ` + old
	var result driver.PruneArchiveResult
	for after := int64(0); ; {
		ids, err := s.listIDs(ctx, func() pager { return pagesByID(all, old, after) })
		if err != nil {
			return result, err
		}
		n, err := s.removeInChunks(ctx, "PruneArchive", req.Queue, v, ids, func(locked []int64) []string {
			return statement.ByIDs(statement.NoSafeUpdates+`DELETE w `+all+` AND w.read_count >= 0 AND w.id IN`, locked)
		})
		if result.Removed += n; err != nil || len(ids) < maxListedIDs {
			return result, err
		}
		after = ids[len(ids)-1]
	}
}

// scanIfExists scans the single value that query selects. It returns an ErrNoQueue if the
// queue is missing.
func (s *store) scanIfExists(ctx context.Context, t table, queue, query string, value any) error {
	return s.runner.Auto(ctx, nil, func(q sqldb.Querier) error {
		if err := t.Exists(ctx, q, queue); err != nil {
			return err
		}
		return q.QueryRowContext(ctx, query).Scan(value)
	})
}

// A pager reads the next page of up to limit rows, and returns the IDs of the rows to remove.
// After an error, the next call reads the same page again.
type pager func(ctx context.Context, q sqldb.Querier, limit int) (ids []int64, done bool, err error)

// pagesByID returns a pager over the rows that from, a FROM and WHERE clause, selects. The
// pager returns the rows that meet the condition wanted. That condition is a selected column,
// because in the WHERE clause it could make one page scan every row.
func pagesByID(from, wanted string, after int64) pager {
	return func(ctx context.Context, q sqldb.Querier, limit int) (ids []int64, done bool, err error) {
		seen, id := 0, after
		err = sqldb.Each(ctx, q, fmt.Sprintf(`SELECT w.id, %s %s AND w.id > %d ORDER BY w.id LIMIT %d`, wanted, from, after, limit), nil,
			func(rows *sql.Rows) error {
				var isWanted bool
				err := rows.Scan(&id, &isWanted)
				if seen++; isWanted {
					ids = append(ids, id)
				}
				return err
			})
		if err == nil {
			after = id
		}
		return ids, seen < limit, err
	}
}

// Pages reads in index order, because no index orders a queue's messages by ID.
func (t *ownTable) Pages(queue string, last int64) pager {
	after := "TRUE"
	return func(ctx context.Context, q sqldb.Querier, limit int) (ids []int64, done bool, err error) {
		var (
			seen, priority int
			id             int64
			visible        time.Time
		)
		err = sqldb.Each(ctx, q, fmt.Sprintf(`
			SELECT w.id, w.priority, %s FROM oneq_workerqueue w FORCE INDEX (due)
			WHERE %s AND (%s) ORDER BY w.priority, w.next_try, w.id LIMIT %d`, mysqltext.Micros("w.next_try"), t.View(queue).where, after, limit), nil,
			func(rows *sql.Rows) error {
				err := rows.Scan(&id, &priority, mysqltext.ScanMicros(&visible))
				if seen++; id <= last {
					ids = append(ids, id)
				}
				return err
			})
		if err == nil {
			after = fmt.Sprintf(`w.priority > %[1]d OR w.priority = %[1]d AND (w.next_try > %[2]s OR w.next_try = %[2]s AND w.id > %[3]d)`,
				priority, mysqltext.Time(visible), id)
		}
		return ids, seen < limit, err
	}
}

// listIDs returns up to about maxListedIDs IDs in ascending order. All pages are read from one
// snapshot, so no row is missed when a concurrent Read or release moves it in the index.
func (s *store) listIDs(ctx context.Context, start func() pager) (ids []int64, err error) {
	snapshot := s.runner
	snapshot.Begin = beginSnapshot
	err = snapshot.Tx(ctx, nil, func(q sqldb.Querier) error {
		ids = nil
		next := start()
		_, err := chunk.Run(ctx, mysqlerr.TimedOut, func(limit int) (int64, bool, error) {
			page, done, err := next(ctx, q, limit)
			if err == nil {
				ids = append(ids, page...)
			}
			return 0, done || len(ids) >= maxListedIDs, err
		})
		return err
	})
	slices.Sort(ids)
	return ids, err
}

// removeInChunks runs statements on the rows among ids that are still in the view, in many
// short transactions. It skips rows that another transaction has locked, and retries them at
// the end.
func (s *store) removeInChunks(ctx context.Context, call, queue string, v view, ids []int64, statements func(locked []int64) []string) (total int64, err error) {
	if len(ids) == 0 {
		return 0, nil
	}
	err = s.retryWhileBusy(ctx, call, queue, func(int) error {
		var skipped []int64
		n, err := chunk.Run(ctx, mysqlerr.TimedOut, func(limit int) (int64, bool, error) {
			var locked, busy []int64
			part := ids[:min(limit, len(ids))]
			err := s.runner.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
				if locked, busy, err = tryLock(ctx, q, v, part); err != nil || len(locked) == 0 {
					return err
				}
				return sqldb.ExecFinal(ctx, q, statements(locked)...)
			})
			if err != nil {
				return 0, false, err
			}
			ids, skipped = ids[len(part):], append(skipped, busy...)
			return int64(len(locked)), len(ids) == 0, nil
		})
		if total, ids = total+n, skipped; err == nil && len(ids) > 0 {
			return errBusy
		}
		return err
	})
	return total, err
}
