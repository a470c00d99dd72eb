package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/selector"
)

// Publish validates the messages, and stores them for every subscription that selects them.
func Publish[M ~Outgoing](ctx context.Context, s Session, topic string, msgs []M) error {
	_, err := admit(ctx, s, func() (driver.SendResult, error) {
		out, err := prepareAll(s.Engine, msgs)
		if err := cmp.Or(s.RequireTopics(), CheckPortable("topic", topic), err); err != nil {
			return driver.SendResult{}, err
		}
		return s.send(ctx, destination{name: topic, topic: true}, out)
	})
	if err != nil {
		return fmt.Errorf("topic %.64q: publish: %w", topic, err)
	}
	return nil
}

// publish calls the driver, with a function that matches its selectors against the messages.
func (e *Engine) publish(ctx context.Context, to destination, msgs []driver.Outgoing, tx driver.Tx) error {
	now := time.Now()
	selects := func(text string) []int {
		sel := e.parseSelector(text)
		var chosen []int
		for i, m := range msgs {
			if sel == nil || sel.Match(selector.Message{Headers: m.Headers, Priority: m.Priority, Timestamp: now}) {
				chosen = append(chosen, i)
			}
		}
		return chosen
	}
	res, err := e.driver.Publish(ctx, driver.PublishRequest{Topic: to.name, Messages: msgs, Select: selects, Tx: tx, NoWait: to.keyed && e.noWait() && tx == nil})
	if err != nil {
		return err
	}
	for _, queue := range res.Queues {
		e.waiting.Wake(queue, 1)
	}
	return nil
}

// parseSelector returns nil for a stored selector that does not parse, as after an edit by
// hand. That subscription then gets every message, so none is lost.
func (e *Engine) parseSelector(text string) *selector.Selector {
	sel, ok := e.selectors.Get(text)
	if !ok {
		sel, _ = selector.Parse(text)
		e.selectors.Put(text, sel)
	}
	return sel
}
