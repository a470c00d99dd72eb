package datastore

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

func (e *engine) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	sub := req.Subscription
	err := e.updateHead(ctx, func() (*headEdit, error) {
		q, err := e.queue(sub.Queue)
		if err != nil {
			return nil, err
		}
		if q.Topic != "" && !req.Replace || q.Subscription() == sub {
			sub = q.Subscription()
			return nil, nil
		}
		return e.resubscribe(q, sub), nil
	})
	if err != nil {
		return driver.SubscribeResult{}, err
	}
	return driver.SubscribeResult{Subscription: sub}, nil
}

func (e *engine) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	return driver.UnsubscribeResult{}, e.updateHead(ctx, func() (*headEdit, error) {
		q, err := e.queue(req.Queue)
		if err != nil || q.Topic != req.Topic {
			return nil, err
		}
		return e.resubscribe(q, driver.Subscription{}), nil
	})
}

func (e *engine) resubscribe(q *queue, sub driver.Subscription) *headEdit {
	return &headEdit{
		edit: func(h *format.Head) { h.Queue(q.Name).Subscribe(sub) },
		apply: func() {
			q.Subscribe(sub)
			e.indexTopics()
		},
	}
}

func (e *engine) indexTopics() {
	e.topics = map[string][]*queue{}
	for _, q := range e.queues {
		if q.Topic != "" {
			e.topics[q.Topic] = append(e.topics[q.Topic], q)
		}
	}
}

func (e *engine) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var res driver.SubscriptionsResult
	for topic, queues := range e.topics {
		if req.Topic == "" || req.Topic == topic {
			for _, q := range queues {
				res.Subscriptions = append(res.Subscriptions, q.Subscription())
			}
		}
	}
	return res, ctx.Err()
}
