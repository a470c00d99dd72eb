package mysql

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

func (s *store) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	sub := req.Subscription
	values := fmt.Sprintf(`topic = %s, selector = %s, client_id = %s`, mysqltext.Bytes(sub.Topic), mysqltext.Bytes(sub.Selector), mysqltext.Bytes(sub.ClientID))
	onConflict := `topic = topic`
	if req.Replace {
		onConflict = values
	}
	var stored []driver.Subscription
	err := s.runner.Tx(ctx, nil, func(q sqldb.Querier) error {
		if err := findQueue(ctx, q, sub.Queue, statement.ForShare); err != nil {
			return err
		}
		// The INSERT has locked the row, whether it was new or not, so this SELECT finds it.
		_, err := q.ExecContext(ctx, fmt.Sprintf(`
			INSERT INTO oneq_subscriptions SET command = %s, %s
			ON DUPLICATE KEY UPDATE %s`, mysqltext.Bytes(sub.Queue), values, onConflict))
		if err == nil {
			stored, err = subscriptions(ctx, q, `WHERE command = `+mysqltext.Bytes(sub.Queue)+statement.ForUpdate)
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
	return driver.UnsubscribeResult{}, s.runner.Auto(ctx, nil, func(q sqldb.Querier) error {
		n, err := statement.Exec(ctx, q, fmt.Sprintf(`
			DELETE FROM oneq_subscriptions WHERE command = %s AND topic = %s`, mysqltext.Bytes(req.Queue), mysqltext.Bytes(req.Topic)))
		if err != nil || n > 0 {
			return err
		}
		return t.Exists(ctx, q, req.Queue)
	})
}

func (s *store) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	clauses := ""
	if req.Topic != "" {
		clauses = `WHERE topic = ` + mysqltext.Bytes(req.Topic)
	}
	var subs []driver.Subscription
	err := s.runner.Auto(ctx, nil, func(q sqldb.Querier) (err error) {
		subs, err = subscriptions(ctx, q, clauses)
		return err
	})
	return driver.SubscriptionsResult{Subscriptions: subs}, err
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
