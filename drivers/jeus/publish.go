package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"math"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// topic is a topic's subscriptions at one version. It is immutable, so goroutines can
// share it.
type topic struct {
	destination
	subscribers []subscriber
}

type subscriber struct {
	id              int64
	queue, selector string
}

// selection is the messages that one subscriber's selector matched, as indexes into the
// request.
type selection struct {
	subscriber
	messages []int
}

// Publish stores each body once, and a delivery row for each subscription that selects
// it.
func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	bodies, err := s.encode(req.Messages)
	if err != nil {
		return driver.PublishResult{}, err
	}
	features := sidetable.FeaturesOf(req.Messages)
	if err := s.side.Prepare(ctx, req.Tx, features); err != nil {
		return driver.PublishResult{}, sqldb.NotStored(err)
	}
	var t *topic
	err = s.readOnly(ctx, req.Tx, func(s *session) error {
		return s.readLatest(ctx, func(s *session) (err error) {
			t, err = s.currentTopic(ctx, req.Topic)
			return err
		})
	})
	if err != nil {
		return driver.PublishResult{}, sqldb.NotStored(err)
	}
	var (
		selections []selection
		names      []string
	)
	for _, sub := range t.subscribers {
		if selected := req.Select(sub.selector); len(selected) > 0 {
			selections, names = append(selections, selection{sub, selected}), append(names, sub.queue)
		}
	}
	switch {
	case len(selections) == 0 && req.Tx != nil:
		// The topic may appear to have no subscriptions only because the caller's
		// transaction is on another database. Report that as an error.
		return driver.PublishResult{}, s.readOnly(ctx, req.Tx, func(s *session) error { return s.checkDatabase(ctx, nil) })
	case len(selections) == 0:
		return driver.PublishResult{}, nil
	case len(selections) > math.MaxInt16:
		return driver.PublishResult{}, fmt.Errorf("%w: a Publish reaches at most %d subscriptions", driver.ErrTooLarge, math.MaxInt16)
	}
	var targets []target
	opts := writeOptions{tx: req.Tx, queues: names, storesMessages: true, noWait: req.NoWait}
	err = s.writeOrReportLock(ctx, opts, func(s *session, queues destinations) error {
		targets = nil
		for _, selected := range selections {
			// The queue may have been dropped, or dropped and recreated, since the
			// subscriptions were read.
			if q, ok := queues[selected.queue]; ok && q.topicSubscriberID() == selected.id {
				targets = append(targets, target{queue: q, subscriber: selected.id, bodies: selected.messages})
			}
		}
		return s.withSavepoint(ctx, func() (err error) {
			if features != 0 {
				targets, err = s.insertKeyed(ctx, t.destination, req.Messages, targets)
			} else {
				_, err = s.insert(ctx, t.destination, bodies, targets)
			}
			return err
		})
	})
	if err != nil {
		return driver.PublishResult{}, err
	}
	var result driver.PublishResult
	for _, t := range targets {
		result.Queues = append(result.Queues, t.queue.name)
	}
	return result, nil
}

// currentTopic returns a topic's subscriptions, from the cache if the topic's version
// has not changed.
func (s *session) currentTopic(ctx context.Context, name string) (*topic, error) {
	row, found, err := s.findTopic(ctx, name)
	if err != nil || !found {
		s.topics.Delete(name)
		return &topic{}, err
	}
	if known, ok := s.topics.Load(name); ok && known.(*topic).version == row.version {
		return known.(*topic), nil
	}
	t := &topic{destination: row}
	err = s.queryEach(ctx, stmt(`SELECT ds_id, ds_name, ds_selector FROM {dsub} WHERE dt_id = ? AND ds_valid`, row.id), func(rows *sql.Rows) error {
		var sub subscriber
		err := rows.Scan(&sub.id, &sub.queue, &sub.selector)
		t.subscribers = append(t.subscribers, sub)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Check the version again. Replacing the topic's only subscription deletes and
	// recreates the topic, so the query above may have found no subscribers under the
	// old ID.
	if again, _, err := s.findTopic(ctx, name); err != nil {
		return nil, err
	} else if again.version != row.version {
		return s.currentTopic(ctx, name)
	}
	s.topics.Store(name, t)
	return t, nil
}
