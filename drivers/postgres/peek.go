package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
)

const (
	peekSQL = `
		SELECT msg_id, read_ct, enqueued_at, vt, message, headers, NULL::timestamptz, clock_timestamp()
		FROM {queue} WHERE msg_id > $1::int8 ORDER BY msg_id LIMIT $2::int8`
	peekArchiveSQL = `
		SELECT msg_id, read_ct, enqueued_at, vt, message, headers, archived_at, clock_timestamp()
		FROM {archive} WHERE msg_id > $1::int8 ORDER BY msg_id LIMIT $2::int8`
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	template := peekSQL
	if req.Archived {
		template = peekArchiveSQL
	}
	var result driver.PeekResult
	err := s.onTable(ctx, nil, req.Queue, func(t *table) error {
		result = driver.PeekResult{}
		var archivedAt pgtype.Timestamptz
		decoder := t.newDecoder(&archivedAt, &result.Now)
		return s.run(ctx, nil, statement{
			planner: byIndexSQL,
			sql:     t.sql(template),
			args:    []any{req.After, int64(req.Max)},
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
