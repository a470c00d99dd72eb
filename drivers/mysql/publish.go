package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/big"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Publish stores a copy of each message in every queue whose subscription selects it,
// atomically.
func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	originals, err := s.entries(s.own, "", req.Messages)
	if err != nil {
		return driver.PublishResult{}, err
	}
	features := sidetable.FeaturesOf(req.Messages)
	// If a subscribed queue is dropped during the call, its subscription goes too, so a retry
	// succeeds. The limit prevents an endless loop if someone has deleted the queue's row by
	// hand and left the subscription.
	const tries = 100
	for range tries {
		var subs []subscriber
		if subs, err = s.subscribers(ctx, req); err != nil {
			return driver.PublishResult{}, sqldb.NotStored(err)
		}
		to, copies := route(req, subs, originals)
		if len(to.queues) == 0 {
			return driver.PublishResult{}, nil
		}
		reached := to.queues
		if features == 0 {
			_, err = s.storeEntries(ctx, req.Tx, s.own, to, copies)
		} else {
			reached, err = s.publishWithSideTables(ctx, req, features, to, copies)
		}
		if !errors.Is(err, driver.ErrNoQueue) {
			return driver.PublishResult{Queues: reached}, err
		}
	}
	return driver.PublishResult{}, fmt.Errorf("%w: topic %q has a subscription without a queue, which oneq doctor names and oneq create mends: %s", driver.ErrNotStored, req.Topic, err.Error())
}

// subscriber is a subscription, with its queue's creation time in microseconds.
type subscriber struct {
	queue, selector string
	created         sql.NullInt64
}

// subscribers returns a topic's subscriptions sorted by queue name, which is the order in
// which publishers lock the queues.
func (s *store) subscribers(ctx context.Context, req driver.PublishRequest) (subs []subscriber, err error) {
	find := func(q sqldb.Querier, lock string) error {
		subs = nil
		return sqldb.Each(ctx, q, fmt.Sprintf(`
			SELECT command, selector, (SELECT %s FROM oneq_queues WHERE name = command%s)
			FROM oneq_subscriptions WHERE topic = %s ORDER BY command%[2]s`, mysqltext.Micros("created"), lock, mysqltext.Bytes(req.Topic)), nil,
			func(rows *sql.Rows) error {
				var sub subscriber
				err := rows.Scan(&sub.queue, &sub.selector, &sub.created)
				subs = append(subs, sub)
				return err
			})
	}
	err = s.runner.Auto(ctx, req.Tx, func(q sqldb.Querier) error {
		if isCallerTx(q) {
			return s.queryCommitted(ctx, q, find)
		}
		return find(q, "")
	})
	return subs, err
}

func route(req driver.PublishRequest, subs []subscriber, originals []entry) (to targets, copies []entry) {
	to.createdSum = new(big.Int)
	for _, sub := range subs {
		selected := req.Select(sub.selector)
		if len(selected) > 0 {
			to.queues = append(to.queues, sub.queue)
			to.createdSum.Add(to.createdSum, big.NewInt(sub.created.Int64))
		}
		for _, i := range selected {
			e := originals[i]
			e.queue = sub.queue
			copies = append(copies, e)
		}
	}
	return to, copies
}
