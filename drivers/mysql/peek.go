package mysql

import (
	"cmp"
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Peek skips damaged messages. It returns an error for one only if no valid message follows.
func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.PeekResult{}, err
	}
	if req.List != 0 {
		return s.side.List(ctx, req)
	}
	v := t.View(req.Queue)
	if req.Archived {
		v = archiveView(req.Queue)
	}
	if req.Exact {
		return s.peekExact(ctx, t, v, req)
	}
	var result driver.PeekResult
	// The transaction only serves to make the queries READ COMMITTED, whatever the session's
	// isolation level.
	err = s.runner.Tx(ctx, nil, func(q sqldb.Querier) error {
		var damage error
		// If every message of a page is damaged, go on to the next page.
		for next := req; ; {
			rows, err := peekPage(ctx, q, v, next)
			if err != nil {
				return err
			}
			if len(rows) == 0 {
				return cmp.Or(t.Exists(ctx, q, req.Queue), damage)
			}
			last := rows[len(rows)-1]
			messages, err := s.messages(ctx, req.Queue, rows)
			if len(messages) > 0 {
				result = driver.PeekResult{Messages: messages, Now: last.now}
				return nil
			}
			next.After, damage = last.ID, cmp.Or(damage, err)
		}
	})
	return result, err
}

// peekPage selects the IDs first, and then the rows. No index orders a queue's messages by ID,
// so the server either scans the primary key or sorts the queue, and that sort must not
// include the bodies.
func peekPage(ctx context.Context, q sqldb.Querier, v view, req driver.PeekRequest) ([]row, error) {
	for {
		ids, err := statement.SelectIDs(ctx, q, fmt.Sprintf(`
			SELECT w.id FROM %s WHERE %s AND w.id > %d ORDER BY w.id LIMIT %d`, v.table, v.where, req.After, req.Max))
		if err != nil || len(ids) == 0 {
			return nil, err
		}
		var rows []row
		for _, clauses := range statement.ByIDs(`FROM `+v.byID+` WHERE `+v.where+` AND w.id IN`, ids) {
			some, err := v.selectRows(ctx, q, driver.ResultBytes/len(ids), clauses+` ORDER BY w.id`)
			if err != nil {
				return nil, err
			}
			rows = append(rows, some...)
		}
		// If all these messages were settled after their IDs were selected, look for others.
		if rows, _, err = v.load(ctx, q, rows, ""); err != nil || len(rows) > 0 {
			return rows, err
		}
	}
}
