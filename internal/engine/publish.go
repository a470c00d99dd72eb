package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/selector"
)

// Publish validates the messages, and stores them for every subscription that selects them.
func Publish[M ~Outgoing](ctx context.Context, s Session, topic string, msgs []M) error {
	_, err := publishAll(ctx, s, topic, msgs)
	return err
}

// PublishOne publishes one message, and reports whether it was a duplicate in every queue that it
// reached. It is not batched, because the driver names the queues only for a whole request.
func PublishOne(ctx context.Context, s Session, topic string, msg Outgoing) (duplicate bool, _ error) {
	s.unbatched = true
	res, err := publishAll(ctx, s, topic, []Outgoing{msg})
	return len(res.Duplicate) == 1 && res.Duplicate[0], err
}

func publishAll[M ~Outgoing](ctx context.Context, s Session, topic string, msgs []M) (driver.SendResult, error) {
	res, err := admit(ctx, s, func() (driver.SendResult, error) {
		out, err := prepareAll(s.Engine, msgs)
		if err := cmp.Or(s.RequireTopics(), CheckPortable("topic", topic), err); err != nil {
			return driver.SendResult{}, err
		}
		return s.send(ctx, destination{name: topic, topic: true}, out)
	})
	if err != nil {
		err = fmt.Errorf("topic %.64q: publish: %w", topic, err)
	}
	return res, err
}

// publish calls the driver, with a function that matches its selectors against the messages.
// The result says only whether a lone message with a key was a duplicate.
func (e *Engine) publish(ctx context.Context, to destination, msgs []driver.Outgoing, tx driver.Tx) (sent driver.SendResult, _ error) {
	now := time.Now()
	var selected atomic.Bool
	selects := func(text string) []int {
		sel := e.parseSelector(text)
		var chosen []int
		for i, m := range msgs {
			if sel == nil || sel.Match(selector.Message{Headers: m.Headers, Priority: m.Priority, Timestamp: now}) {
				chosen = append(chosen, i)
			}
		}
		if len(chosen) > 0 {
			selected.Store(true)
		}
		return chosen
	}
	res, err := e.driver.Publish(ctx, driver.PublishRequest{Topic: to.name, Messages: msgs, Select: selects, Tx: tx, NoWait: to.keyed && e.noWait() && tx == nil})
	if err != nil {
		return sent, err
	}
	for _, queue := range res.Queues {
		e.waiting.Wake(queue, 1)
	}
	if to.keyed && len(msgs) == 1 {
		sent.Duplicate = []bool{selected.Load() && len(res.Queues) == 0}
	}
	return sent, nil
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
