package postgres

import (
	"context"
	"errors"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// publishWithSide is [store.publish] for messages with keys or groups, on a route that was
// read during this call. It sends to one queue after another in one transaction.
func (s *store) publishWithSide(ctx context.Context, req driver.PublishRequest, rt *route) (result driver.PublishResult, done bool, err error) {
	err = s.sendToEach(ctx, req, rt, &result)
	switch {
	case errors.Is(err, errOutdated), errors.Is(err, driver.ErrNoQueue) && req.Tx == nil,
		req.Tx == nil && (pgdb.Missing(err) || pgdb.Conflict(err)):
		for _, target := range rt.targets {
			s.queues.Delete(target.queue)
		}
		return driver.PublishResult{}, false, nil
	case err != nil:
		err = storeError(err)
	}
	return result, true, err
}

// targetTables returns the route's tables, or errOutdated if one has been dropped.
func (s *store) targetTables(ctx context.Context, req driver.PublishRequest, rt *route) ([]*table, error) {
	tables := make([]*table, len(rt.targets))
	for i, target := range rt.targets {
		err := s.prepareSide(ctx, req.Tx, target.queue, req.Messages)
		if err == nil {
			tables[i], err = s.table(ctx, req.Tx, target.queue)
		}
		// A queue that was created again has no subscription.
		if errors.Is(err, driver.ErrNoQueue) || err == nil && tables[i].oid != rt.oids[i] {
			return nil, errOutdated
		} else if err != nil {
			return nil, unsentError{err}
		}
	}
	if req.Tx != nil {
		var same bool
		held, err := lockTables(ctx, req.Tx, rt.tables)
		if held {
			err = runInTx(ctx, req.Tx, statement{sql: sameTablesSQL, args: []any{rt.tables, rt.oids}, scan: into(&same)})
		}
		if err != nil {
			return nil, err
		} else if !same {
			return nil, errOutdated
		}
	}
	return tables, nil
}

func (s *store) sendToEach(ctx context.Context, req driver.PublishRequest, rt *route, result *driver.PublishResult) error {
	tables, err := s.targetTables(ctx, req, rt)
	if err != nil {
		return err
	}
	return s.inTransaction(ctx, req.Tx, req.NoWait, func(tx *transaction) error {
		result.Queues = nil
		for i, target := range rt.targets {
			var msgs []driver.Outgoing
			for _, j := range req.Select(target.selector) {
				msgs = append(msgs, req.Messages[j])
			}
			if len(msgs) == 0 {
				continue
			}
			queue, err := tx.open(ctx, tables[i])
			if err != nil {
				return err
			}
			sent, err := queue.Send(ctx, msgs)
			if err != nil {
				return err
			}
			if sent.Duplicate == nil || slices.Contains(sent.Duplicate, false) {
				result.Queues = append(result.Queues, target.queue)
			}
		}
		return nil
	})
}

// sameTablesSQL reports whether the tables $1 have the OIDs $2.
const sameTablesSQL = `SELECT bool_and(to_regclass(t.name)::oid::int8 = t.id) IS TRUE FROM unnest($1::text[], $2::int8[]) t (name, id)`
