package queue

import (
	"context"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/selector"
)

// publish has the driver store messages, and matches selectors for it.
func (e *engine) publish(ctx context.Context, topic string, msgs []driver.Outgoing, tx Tx) error {
	now := time.Now()
	selects := func(text string) []int {
		sel := e.selectors.parsed(text)
		var chosen []int
		for i, m := range msgs {
			if sel == nil || sel.Match(selector.Message{Headers: m.Headers, Priority: m.Priority, Timestamp: now}) {
				chosen = append(chosen, i)
			}
		}
		return chosen
	}
	res, err := e.driver.Publish(ctx, driver.PublishRequest{Topic: topic, Messages: msgs, Select: selects, Tx: tx})
	if err != nil {
		return err
	}
	for _, queue := range res.Queues {
		e.rooms.wake(queue, 1)
	}
	return nil
}

const maxCachedSelectors = 4096

// selectorCache keeps selectors parsed.
type selectorCache struct {
	mu     sync.Mutex
	byText map[string]*selector.Selector
}

// parsed returns nil for a stored selector that does not parse, as after an edit
// by hand. That subscription gets every message, which loses none.
func (c *selectorCache) parsed(text string) *selector.Selector {
	c.mu.Lock()
	defer c.mu.Unlock()
	sel, ok := c.byText[text]
	if !ok {
		if c.byText == nil || len(c.byText) >= maxCachedSelectors {
			c.byText = map[string]*selector.Selector{}
		}
		sel, _ = selector.Parse(text)
		c.byText[text] = sel
	}
	return sel
}
