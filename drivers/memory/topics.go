package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Subscribe(ctx context.Context, req driver.SubscribeRequest) (res driver.SubscribeResult, err error) {
	sub := req.Subscription
	err = s.withQueue(ctx, sub.Queue, func(q *queue, _ instant) {
		if req.Replace || q.subscription.Topic == "" {
			s.unsubscribe(q)
			if s.topics[sub.Topic] == nil {
				s.topics[sub.Topic] = map[string]*queue{}
			}
			s.topics[sub.Topic][sub.Queue], q.subscription = q, sub
		}
		res.Subscription = q.subscription
	})
	return res, err
}

func (s *store) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	return driver.UnsubscribeResult{}, s.withQueue(ctx, req.Queue, func(q *queue, _ instant) {
		if q.subscription.Topic == req.Topic {
			s.unsubscribe(q)
		}
	})
}

func (s *store) unsubscribe(q *queue) {
	topic := q.subscription.Topic
	if delete(s.topics[topic], q.subscription.Queue); len(s.topics[topic]) == 0 {
		delete(s.topics, topic)
	}
	q.subscription = driver.Subscription{}
}

func (s *store) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (res driver.SubscriptionsResult, err error) {
	err = s.withLock(ctx, func(instant) error {
		for topic, queues := range s.topics {
			if req.Topic == "" || req.Topic == topic {
				for _, q := range queues {
					res.Subscriptions = append(res.Subscriptions, q.subscription)
				}
			}
		}
		return nil
	})
	return res, err
}
