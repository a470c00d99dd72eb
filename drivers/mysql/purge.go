package mysql

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

// purgeBatch is the most rows that one transaction of a Purge or PruneArchive
// changes. Each finds them without locks and changes them by key, so it waits
// for no open transaction that has only added rows.
const purgeBatch = 10_000

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.PurgeResult{}, err
	}
	if err := t.exists(ctx, s.db, req.Queue); err != nil {
		return driver.PurgeResult{}, err
	}
	// Stopping at the present last ID keeps a busy sender from making it endless.
	v := t.view(req.Queue)
	var last int64
	if err := s.db.QueryRowContext(ctx, `SELECT IFNULL(MAX(w.id), 0) FROM `+v.table).Scan(&last); err != nil {
		return driver.PurgeResult{}, err
	}
	defer s.finished()
	removed, err := s.inBatches(ctx, func(int64) string {
		return fmt.Sprintf(`SELECT w.id FROM %s WHERE %s AND w.id <= %d`, v.table, v.where, last)
	}, func(q sqldb.Querier, ids []int64) (int64, error) {
		if t != s.own {
			return execute(ctx, q, t.finish(ids)...)
		}
		n, err := execute(ctx, q, byIDs(deleteOwn+` WHERE done = 0 AND id IN`, ids)...)
		if err != nil || n == 0 {
			return 0, err
		}
		return n, sqldb.Last(ctx, q, insertFence, s.own.count(req.Queue, n))
	})
	return driver.PurgeResult{Removed: removed}, err
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.PruneArchiveResult{}, err
	}
	if err := t.exists(ctx, s.db, req.Queue); err != nil {
		return driver.PruneArchiveResult{}, err
	}
	var before time.Time
	if err := s.db.QueryRowContext(ctx, `SELECT `+micros(fromNow(-req.OlderThan))).Scan(instant{&before}); err != nil {
		return driver.PruneArchiveResult{}, err
	}
	v := archiveView(req.Queue)
	old := `FROM ` + v.byID + ` WHERE ` + v.where + ` AND w.archived <= ` + datetime(before)
	removed, err := s.inBatches(ctx, func(after int64) string {
		return fmt.Sprintf(`SELECT w.id %s AND w.id > %d ORDER BY w.id`, old, after)
	}, func(q sqldb.Querier, ids []int64) (int64, error) {
		return execute(ctx, q, byIDs(`DELETE w `+old+` AND w.id IN`, ids)...)
	})
	return driver.PruneArchiveResult{Removed: removed}, err
}

// inBatches removes the rows that find selects until none is left. find is
// given the last ID of the batch before.
func (s *store) inBatches(ctx context.Context, find func(after int64) string, remove func(sqldb.Querier, []int64) (int64, error)) (total int64, err error) {
	for after := int64(0); ; {
		var (
			ids []int64
			n   int64
		)
		err := s.run.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
			if ids, err = selectIDs(ctx, q, fmt.Sprintf(`%s LIMIT %d`, find(after), purgeBatch)); err == nil {
				n, err = remove(q, ids)
			}
			return err
		})
		if err != nil {
			return total, err
		}
		if total += n; len(ids) < purgeBatch {
			return total, nil
		}
		after = ids[len(ids)-1]
	}
}
