package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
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

var (
	peekQueueSQL   = fmt.Sprintf(peekSQL, "{queue}", "NULL::timestamptz")
	peekArchiveSQL = fmt.Sprintf(peekSQL, "{archive}", "archived_at")
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	template, withTable := peekQueueSQL, s.withTable
	if req.Archived {
		template, withTable = peekArchiveSQL, s.withArchive
	}
	var result driver.PeekResult
	err := withTable(ctx, nil, req.Queue, func(t *table) error {
		result = driver.PeekResult{}
		var archivedAt pgtype.Timestamptz
		decoder := t.newDecoder(&archivedAt, &result.Now)
		return s.run(ctx, nil, statement{
			planner: byIndexSQL,
			sql:     t.sql(template),
			args:    []any{int64(req.Max), req.After},
			scan: func(r row) error {
				m, err := decoder.scan(r)
				m.ArchivedAt = timeOf(archivedAt)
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
