package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

func (s *store) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	sub := req.Subscription
	values := fmt.Sprintf(`topic = %s, selector = %s, client_id = %s`, binary(sub.Topic), binary(sub.Selector), binary(sub.ClientID))
	onConflict := `topic = topic`
	if req.Replace {
		onConflict = values
	}
	var stored []driver.Subscription
	err := s.run.Tx(ctx, nil, func(q sqldb.Querier) error {
		if err := findQueue(ctx, q, sub.Queue, forShare); err != nil {
			return err
		}
		// Either way the row is now locked, so the SELECT finds it.
		_, err := q.ExecContext(ctx, fmt.Sprintf(`
			INSERT INTO oneq_subscriptions SET command = %s, %s
			ON DUPLICATE KEY UPDATE %s`, binary(sub.Queue), values, onConflict))
		if err == nil {
			stored, err = subscriptions(ctx, q, `WHERE command = `+binary(sub.Queue)+forUpdate)
		}
		return err
	})
	if err != nil {
		return driver.SubscribeResult{}, err
	}
	return driver.SubscribeResult{Subscription: stored[0]}, nil
}

func (s *store) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.UnsubscribeResult{}, err
	}
	return driver.UnsubscribeResult{}, s.run.Auto(ctx, nil, func(q sqldb.Querier) error {
		n, err := execute(ctx, q, fmt.Sprintf(`
			DELETE FROM oneq_subscriptions WHERE command = %s AND topic = %s`, binary(req.Queue), binary(req.Topic)))
		if err != nil || n > 0 {
			return err
		}
		return t.exists(ctx, q, req.Queue)
	})
}

func (s *store) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	clauses := ""
	if req.Topic != "" {
		clauses = ofTopic(req.Topic)
	}
	subs, err := subscriptions(ctx, s.db, clauses)
	return driver.SubscriptionsResult{Subscriptions: subs}, err
}

// ofTopic's order is the one in which publishers lock the queues.
func ofTopic(topic string) string {
	return `WHERE topic = ` + binary(topic) + ` ORDER BY command`
}

func subscriptions(ctx context.Context, q sqldb.Querier, clauses string) (subs []driver.Subscription, err error) {
	err = sqldb.Each(ctx, q, `SELECT topic, command, selector, client_id FROM oneq_subscriptions `+clauses, nil, func(rows *sql.Rows) error {
		var sub driver.Subscription
		err := rows.Scan(&sub.Topic, &sub.Queue, &sub.Selector, &sub.ClientID)
		subs = append(subs, sub)
		return err
	})
	return subs, err
}

// Publish is a Send to several queues at once, with a copy for each.
func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	originals, err := s.entries(s.own, "", req.Messages)
	if err != nil {
		return driver.PublishResult{}, err
	}
	// A queue that is dropped meanwhile takes its subscription with it, so the
	// next try succeeds. The bound is for a row that was deleted by hand.
	const tries = 100
	for range tries {
		var subs []driver.Subscription
		if subs, err = s.subscribers(ctx, req); err != nil {
			return driver.PublishResult{}, sqldb.NotStored(err)
		}
		queues, copies := route(req, subs, originals)
		if len(queues) == 0 {
			return driver.PublishResult{}, nil
		}
		if _, err = s.put(ctx, req.Tx, s.own, queues, copies); !errors.Is(err, driver.ErrNoQueue) {
			return driver.PublishResult{Queues: queues}, err
		}
	}
	return driver.PublishResult{}, fmt.Errorf("%w: topic %q has a subscription without a queue: %s", driver.ErrNotStored, req.Topic, err.Error())
}

func (s *store) subscribers(ctx context.Context, req driver.PublishRequest) (subs []driver.Subscription, err error) {
	find := func(q sqldb.Querier, lock string) (err error) {
		subs, err = subscriptions(ctx, q, ofTopic(req.Topic)+lock)
		return err
	}
	err = s.run.Auto(ctx, req.Tx, func(q sqldb.Querier) error {
		if isCallers(q) {
			return s.committed(ctx, q, find)
		}
		return find(q, "")
	})
	return subs, err
}

func route(req driver.PublishRequest, subs []driver.Subscription, originals []entry) (queues []string, copies []entry) {
	for _, sub := range subs {
		selected := req.Select(sub.Selector)
		if len(selected) > 0 {
			queues = append(queues, sub.Queue)
		}
		for _, i := range selected {
			e := originals[i]
			e.queue = sub.Queue
			copies = append(copies, e)
		}
	}
	return queues, copies
}
