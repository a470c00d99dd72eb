package postgres

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/sidetable"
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

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (result driver.SettleResult, err error) {
	var newIDs []int64
	err = s.withTable(ctx, nil, req.Queue, func(from *table) error {
		to, err := s.table(ctx, nil, req.To)
		if err != nil {
			return err
		}
		plain := sidetable.FeaturesOf(req.Messages) == 0 && !from.hasGroups.Load()
		if plain {
			if result, newIDs, err = s.movePlain(ctx, from, to, req); metGroupedMessage(err) {
				from.hasGroups.Store(true)
				plain = false
			}
		}
		if !plain {
			result, newIDs, err = s.moveWithSide(ctx, from, to, req)
		}
		if pgdb.Missing(err) {
			s.queues.Delete(req.To)
		}
		return s.diagnose(ctx, nil, to, err)
	})
	if err != nil {
		return driver.SettleResult{}, settleError(err)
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

// movePlain moves messages in one statement.
func (s *store) movePlain(ctx context.Context, from, to *table, req driver.MoveRequest) (result driver.SettleResult, newIDs []int64, err error) {
	c, err := jsonb.Encode(req.Messages, s.options.NormalizeJSON)
	if err != nil {
		return result, nil, err
	}
	replaces := make([]int64, len(req.Leases))
	for i, lease := range req.Leases {
		replaces[i] = lease.ID
	}
	sql := "WITH gone (msg_id) AS (" + from.sql(deleteSQL.plain) + "), sent AS (INSERT INTO " + inPgmq(to.queue) + moveSQL
	result, err = s.runSettle(ctx, from, driver.SettleRequest{Leases: req.Leases, NoWait: req.NoWait},
		statement{sql: sql, args: []any{c.Messages, c.Headers, c.Delays, replaces}}, &newIDs)
	if err == nil && c.AnyVisible() {
		s.notify(len(req.Leases), req.To)
	}
	return result, newIDs, err
}

// moveWithSide moves messages that may leave a group, join one or take a key.
func (s *store) moveWithSide(ctx context.Context, from, to *table, req driver.MoveRequest) (result driver.SettleResult, newIDs []int64, err error) {
	if err := s.side.Prepare(ctx, nil, sidetable.FeaturesOf(req.Messages)); err != nil {
		return result, nil, err
	}
	result, err = s.removeWithGroups(ctx, from, driver.SettleRequest{Leases: req.Leases, NoWait: req.NoWait}, deleteSQL, func(tx *transaction, held []bool) error {
		var msgs []driver.Outgoing
		for i, m := range req.Messages {
			if held[i] {
				msgs = append(msgs, m)
			}
		}
		target, err := tx.open(ctx, to)
		if err != nil {
			return err
		}
		sent, err := target.Send(ctx, msgs)
		newIDs = sent.IDs
		return err
	})
	return result, newIDs, err
}
