package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// insertSQL stores the rows of a relation m, in order. It sets enqueued_at because the
// column's default is the start of the transaction, and a caller's transaction may have
// started long ago. The JSON arrives as text and is parsed row by row, because parsing an
// array of jsonb holds the temporary memory of every element until the end.
const insertSQL = `
	(enqueued_at, vt, message, headers)
	SELECT statement_timestamp(), statement_timestamp() + m.delay * interval '1 millisecond',
	       m.message::jsonb, m.headers::jsonb`

// sendSQL serves every batch size with one prepared statement. unnest is in the select
// list, where it streams its rows. In FROM it would store them all first.
const sendSQL = `
	INSERT INTO {queue}` + insertSQL + `
	FROM (SELECT unnest(string_to_array($1::text, chr(10), '')) AS message,
	             unnest(string_to_array($2::text, chr(10), '')) AS headers,
	             unnest($3::int8[]) AS delay) m
	WHERE ` + ownDatabaseSQL + `
	RETURNING msg_id`

// sendOneSQL is sendSQL for one message. Its plan is a single node, which the server starts
// sooner. That repays a lone sender for the statement that sets the lock timeout.
const sendOneSQL = `
	INSERT INTO {queue}` + insertSQL + `
	FROM (SELECT nullif($1::text, '') AS message, nullif($2::text, '') AS headers, ($3::int8[])[1] AS delay) m
	WHERE ` + ownDatabaseSQL + `
	RETURNING msg_id`

func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	if sidetable.Needed(req) {
		// A send to a missing queue must add no table.
		if _, err := s.table(ctx, req.Tx, req.Queue); err != nil {
			return driver.SendResult{}, storeError(err)
		}
		return s.side.Send(ctx, req)
	}
	c, err := jsonb.Encode(req.Messages, s.options.NormalizeJSON)
	if err != nil {
		return driver.SendResult{}, err
	}
	sql := sendSQL
	if len(req.Messages) == 1 {
		sql = sendOneSQL
	}
	var ids []int64
	err = s.withTable(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		ids, err = s.insert(t, sql, c, func(st statement) error { return s.run(ctx, req.Tx, st) })
		return err
	})
	if err != nil {
		return driver.SendResult{}, storeError(err)
	}
	if req.Tx == nil && c.AnyVisible() {
		s.notify(len(ids), req.Queue)
	}
	return driver.SendResult{IDs: ids}, nil
}

// insert stores messages, and returns their IDs in order. template is like sendSQL, and more
// holds the destinations of any columns that it adds.
func (s *store) insert(t *table, template string, c jsonb.Columns, run runner, more ...any) ([]int64, error) {
	if t.sendErr != nil {
		s.queues.Delete(t.name)
		return nil, unsentError{t.sendErr}
	}
	ids := make([]int64, 0, len(c.Delays))
	err := run(statement{
		sql:   t.sql(template),
		args:  []any{c.Messages, c.Headers, c.Delays},
		scan:  intoIDs(&ids, more...),
		reset: func() { ids = ids[:0] },
	})
	if err == nil && len(ids) != len(c.Delays) {
		err = fmt.Errorf("a trigger or rule on the queue's table let %d of %d messages in", len(ids), len(c.Delays))
	}
	slices.Sort(ids)
	return ids, err
}
