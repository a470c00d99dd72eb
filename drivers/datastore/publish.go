package datastore

import (
	"context"
	"errors"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

var errNewSelector = errors.New("the topic has a new selector")

func (e *engine) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	selected := map[string][]int{}
	var res driver.PublishResult
	publish := func(c *change) error {
		res.Queues = nil
		if err := c.checkPublishCapacity(e.topics[req.Topic], selected, req.Messages); err != nil {
			return err
		}
		for _, q := range e.topics[req.Topic] {
			c.catchUp(q)
			before := q.LastID
			for _, i := range selected[q.Selector] {
				if err := c.checkFormatFor(&req.Messages[i]); err != nil {
					return err
				}
				c.send(q, &req.Messages[i])
			}
			if q.LastID > before {
				res.Queues = append(res.Queues, q.Name)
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
		switch err := e.execute(ctx, publish, nil); {
		case err == nil:
			return res, nil
		case !errors.Is(err, errNewSelector):
			return driver.PublishResult{}, sendError(err)
		}
	}
}

// checkPublishCapacity fails unless every queue can take the messages that its selector picks.
func (c *change) checkPublishCapacity(queues []*queue, selected map[string][]int, msgs []driver.Outgoing) error {
	size := 0
	for _, q := range queues {
		picks, known := selected[q.Selector]
		if !known {
			return errNewSelector
		}
		if err := c.checkCapacity(q, len(picks)); err != nil {
			return err
		}
		for _, i := range picks {
			size += format.FrameBound(&msgs[i])
		}
	}
	if size == 0 {
		return nil
	}
	return c.checkSpaceForSend(size)
}

func (e *engine) selectors(topic string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	selectors := make([]string, len(e.topics[topic]))
	for i, q := range e.topics[topic] {
		selectors[i] = q.Selector
	}
	return selectors
}
