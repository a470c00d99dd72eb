package datastore

import (
	"context"
	"errors"

	"github.com/oneq-go/queue/driver"
)

func (e *engine) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	sub := req.Subscription
	err := e.amend(ctx, func() (*headEdit, error) {
		q, err := e.queue(sub.Queue)
		if err != nil {
			return nil, err
		}
		if q.topic != "" && !req.Replace || q.subscription() == sub {
			sub = q.subscription()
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
	return driver.UnsubscribeResult{}, e.amend(ctx, func() (*headEdit, error) {
		q, err := e.queue(req.Queue)
		if err != nil || q.topic != req.Topic {
			return nil, err
		}
		return e.resubscribe(q, driver.Subscription{}), nil
	})
}

func (e *engine) resubscribe(q *queue, sub driver.Subscription) *headEdit {
	return &headEdit{
		edit: func(h *head) { h.queue(q.name).subscribe(sub) },
		apply: func() {
			q.subscribe(sub)
			e.indexTopics()
		},
	}
}

func (e *engine) indexTopics() {
	e.topics = map[string][]*queue{}
	for _, q := range e.queues {
		if q.topic != "" {
			e.topics[q.topic] = append(e.topics[q.topic], q)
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
				res.Subscriptions = append(res.Subscriptions, q.subscription())
			}
		}
	}
	return res, ctx.Err()
}

var errNewSelector = errors.New("the topic has a new selector")

func (e *engine) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	selected := map[string][]int{}
	var res driver.PublishResult
	publish := func(c *change) error {
		res.Queues = nil
		if err := c.admitPublished(e.topics[req.Topic], selected, req.Messages); err != nil {
			return err
		}
		for _, q := range e.topics[req.Topic] {
			picks := selected[q.selector]
			for _, i := range picks {
				c.add(q, &req.Messages[i])
			}
			if len(picks) > 0 {
				res.Queues = append(res.Queues, q.name)
			}
		}
		return nil
	}
	for {
		// Selectors may take a while, so they run outside the lock.
		for _, selector := range e.selectors(req.Topic) {
			if _, known := selected[selector]; !known {
				selected[selector] = req.Select(selector)
			}
		}
		switch err := e.do(ctx, publish, nil); {
		case err == nil:
			return res, nil
		case !errors.Is(err, errNewSelector):
			return driver.PublishResult{}, sendError(err)
		}
	}
}

// admitPublished fails unless every queue can take the messages that its selector picks.
func (c *change) admitPublished(queues []*queue, selected map[string][]int, msgs []driver.Outgoing) error {
	size := 0
	for _, q := range queues {
		picks, known := selected[q.selector]
		if !known {
			return errNewSelector
		}
		if err := c.admit(q, len(picks)); err != nil {
			return err
		}
		for _, i := range picks {
			size += frameBound(&msgs[i])
		}
	}
	if size == 0 {
		return nil
	}
	return c.checkNewMessages(size)
}

func (e *engine) selectors(topic string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	selectors := make([]string, len(e.topics[topic]))
	for i, q := range e.topics[topic] {
		selectors[i] = q.selector
	}
	return selectors
}
