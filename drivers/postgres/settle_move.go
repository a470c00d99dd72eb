package postgres

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// moveSQL follows "INSERT INTO" and the target table's name. IS TRUE keeps the planner
// from turning IN into a join, which could reorder the messages. The last row of the
// result carries the new IDs.
const moveSQL = insertSQL + `
		FROM unnest(string_to_array($4::text, chr(10), ''), string_to_array($5::text, chr(10), ''), $6::int8[], $7::int8[])
		     m (message, headers, delay, replaces)
		WHERE (m.replaces IN (SELECT msg_id FROM gone)) IS TRUE
		RETURNING msg_id
	)
	SELECT msg_id, CASE WHEN row_number() OVER () = count(*) OVER () THEN ARRAY(SELECT msg_id FROM sent ORDER BY 1) END FROM gone`

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	c, err := jsonb.Encode(req.Messages, s.options.NormalizeJSON)
	if err != nil {
		return driver.SettleResult{}, err
	}
	replaces := make([]int64, len(req.Leases))
	for i, lease := range req.Leases {
		replaces[i] = lease.ID
	}
	var (
		result driver.SettleResult
		newIDs []int64
	)
	err = s.withTable(ctx, nil, req.Queue, func(from *table) error {
		to, err := s.table(ctx, nil, req.To)
		if err != nil {
			return err
		}
		sql := "WITH gone AS (" + from.sql(deleteSQL) + "), sent AS (INSERT INTO " + inPgmq(to.queue) + moveSQL
		result, err = s.runSettle(ctx, from, driver.SettleRequest{Leases: req.Leases, NoWait: req.NoWait},
			statement{sql: sql, args: []any{c.Messages, c.Headers, c.Delays, replaces}}, &newIDs)
		if pgdb.Missing(err) {
			s.queues.Delete(req.To)
		}
		return s.diagnose(ctx, nil, to, err)
	})
	if err != nil {
		return driver.SettleResult{}, settleError(err)
	}
	if c.AnyVisible() {
		s.notify(len(req.Leases), req.To)
	}
	// The new IDs rise in request order.
	result.IDs = make([]int64, len(result.Held))
	for i, held := range result.Held {
		if held && len(newIDs) > 0 {
			result.IDs[i], newIDs = newIDs[0], newIDs[1:]
		}
	}
	return result, nil
}
