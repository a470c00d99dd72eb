package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// liveSubscriptionsSQL is a FROM clause for the subscriptions whose queues still exist.
const liveSubscriptionsSQL = `
	oneq.subscriptions s JOIN pgmq.meta m
	ON m.queue_name = s.queue_name AND m.created_at = s.queue_created_at
	AND to_regclass(format('pgmq.%I', 'q_' || s.queue_name)) IS NOT NULL`

// subscribeSQL locks the subscription's row even when it does not change it, so the SELECT
// that follows sees the outcome of this call.
const subscribeSQL = `
	INSERT INTO oneq.subscriptions AS s (queue_name, queue_created_at, topic, selector, client_id)
	SELECT queue_name, created_at, $2::text, $3::text, $4::text FROM pgmq.meta WHERE queue_name = $1::text
	ON CONFLICT (queue_name) DO UPDATE
	SET queue_created_at = excluded.queue_created_at, topic = excluded.topic,
	    selector = excluded.selector, client_id = excluded.client_id
	WHERE $5::bool OR s.queue_created_at <> excluded.queue_created_at`

var subscriptionsKeyDefect = defect{
	doctor.Problem, "table oneq.subscriptions has lost its primary key, so Subscribe fails",
	"ALTER TABLE oneq.subscriptions ADD PRIMARY KEY (queue_name)",
}

// checkTopicTables fails if row-level security hides the subscriptions.
func checkTopicTables(ctx context.Context, run runner) error {
	return pgcheck.RowSecurity(ctx, run.query, "oneq.subscriptions", "pgmq.meta")
}

func (s *store) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	want := req.Subscription
	got := driver.Subscription{Queue: want.Queue}
	subscribe := func(tx pgx.Tx) error {
		if _, err := lockQueue(ctx, tx, want.Queue); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, subscribeSQL, want.Queue, want.Topic, want.Selector, want.ClientID, req.Replace); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT topic, selector, client_id FROM oneq.subscriptions WHERE queue_name = $1", want.Queue).
			Scan(&got.Topic, &got.Selector, &got.ClientID)
	}
	err := s.transact(ctx, usualLockWait, subscribe)
	if pgdb.Missing(err) {
		if err = s.setUp(ctx, true); err == nil {
			err = s.transact(ctx, usualLockWait, subscribe)
		}
	}
	if pgcheck.Code(err) == pgcheck.InvalidColumnReference {
		err = fmt.Errorf("%w: %w", err, subscriptionsKeyDefect)
	}
	if err != nil {
		return driver.SubscribeResult{}, err
	}
	return driver.SubscribeResult{Subscription: got}, nil
}

func (s *store) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	s.queues.Delete(req.Queue)
	if _, err := s.table(ctx, nil, req.Queue); err != nil {
		return driver.UnsubscribeResult{}, err
	}
	err := s.run(ctx, nil, statement{
		sql:  "DELETE FROM oneq.subscriptions WHERE queue_name = $1 AND topic = $2",
		args: []any{req.Queue, req.Topic},
	})
	if err == nil {
		err = checkTopicTables(ctx, s.runner(ctx, nil))
	} else if pgdb.Missing(err) {
		err = nil
	}
	return driver.UnsubscribeResult{}, err
}

func (s *store) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	var result driver.SubscriptionsResult
	err := s.run(ctx, nil, statement{
		sql:  "SELECT s.topic, s.queue_name, s.selector, s.client_id FROM " + liveSubscriptionsSQL + " WHERE $1::text IN ('', s.topic)",
		args: []any{req.Topic},
		scan: func(r row) error {
			var sub driver.Subscription
			err := r.Scan(&sub.Topic, &sub.Queue, &sub.Selector, &sub.ClientID)
			result.Subscriptions = append(result.Subscriptions, sub)
			return err
		},
	})
	if err == nil && len(result.Subscriptions) == 0 {
		err = checkTopicTables(ctx, s.runner(ctx, nil))
	}
	if err != nil && !pgdb.Missing(err) {
		return driver.SubscriptionsResult{}, err
	}
	return result, nil
}
