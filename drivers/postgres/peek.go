package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// peekSQL scans a page twice: first to find where the size limit cuts it, and then to
// return its messages.
const peekSQL = `
	WITH found AS MATERIALIZED (
		SELECT ` + sizeSQL + ` AS size
		FROM (SELECT message, headers FROM %[1]s WHERE msg_id > $2::int8 ORDER BY msg_id LIMIT $1::int8) page
	)
	SELECT msg_id, read_ct, enqueued_at, vt, message, headers, %[2]s, clock_timestamp()
	FROM %[1]s WHERE msg_id > $2::int8 ORDER BY msg_id LIMIT coalesce(` + sizeLimitSQL + `, $1::int8)`

// peekExactSQL has a limit because an archive may have no key.
const peekExactSQL = `
	SELECT msg_id, read_ct, enqueued_at, vt, message, headers, %[2]s, clock_timestamp()
	FROM %[1]s WHERE msg_id = $2::int8 AND ` + ownDatabaseSQL + ` LIMIT $1::int8`

// peekStatements are the statements that a Peek of one table chooses from.
type peekStatements struct{ page, exact string }

func newPeekStatements(table, archivedAt string) peekStatements {
	return peekStatements{page: fmt.Sprintf(peekSQL, table, archivedAt), exact: fmt.Sprintf(peekExactSQL, table, archivedAt)}
}

var (
	peekQueueSQL   = newPeekStatements("{queue}", "NULL::timestamptz")
	peekArchiveSQL = newPeekStatements("{archive}", "archived_at")
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if req.List != 0 {
		return s.list(ctx, req)
	}
	statements, withTable := peekQueueSQL, s.withTable
	if req.Archived {
		statements, withTable = peekArchiveSQL, s.withArchive
	}
	template, id := statements.page, req.After
	if req.Exact {
		template, id = statements.exact, req.After+1
	}
	var result driver.PeekResult
	err := withTable(ctx, req.Tx, req.Queue, func(t *table) error {
		result = driver.PeekResult{}
		var archivedAt pgtype.Timestamptz
		decoder := t.newDecoder(&archivedAt, &result.Now)
		return s.run(ctx, req.Tx, statement{
			planner: byIndexSQL,
			sql:     t.sql(template),
			args:    []any{int64(req.Max), id},
			scan: func(r row) error {
				m, err := decoder.scan(r)
				m.ArchivedAt = timeOf(archivedAt)
				if decoder.columns.Grouped && !req.Archived {
					m.VisibleAt, m.Blocked = sidetable.Unpark(m.VisibleAt, result.Now)
				}
				result.Messages = append(result.Messages, m)
				return err
			},
		})
	})
	if err != nil {
		return driver.PeekResult{}, err
	}
	return result, nil
}
