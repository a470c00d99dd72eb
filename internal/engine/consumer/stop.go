package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/batch"
)

// errAborted is the cause with which the second stage of stopping cancels handlers.
var errAborted = fmt.Errorf("the consumer is stopping: %w", context.Canceled)

// dealWithStuckHandlers logs the handlers that ignore their cancellation. With a
// StopTimeout it also releases their messages, so that Consume can return.
func (c *Consumer) dealWithStuckHandlers() error {
	if c.StopTimeout == 0 {
		for _, d := range c.active.list() {
			c.Logger.WarnContext(c.handling, "handler ignores its cancelled context; waiting for it, as there is no stop timeout", "id", d.msg.ID)
		}
		return nil
	}
	stuck := 0
	for _, d := range c.active.list() {
		if c.active.remove(d) {
			stuck++
			go d.abandon()
		}
	}
	if stuck == 0 {
		return nil
	}
	return fmt.Errorf("queue %q: consume: handlers still running %v after they were cancelled: %d: %w",
		c.queue.Name, batch.Grace, stuck, context.DeadlineExceeded)
}

// awaitSecondStage returns when it is time to cancel the handlers.
func (c *Consumer) awaitSecondStage(fetching context.Context) {
	firstStage := fetching.Done()
	var timeout <-chan time.Time
	for {
		select {
		case <-firstStage:
			if firstStage = nil; c.StopTimeout > 0 {
				timeout = time.After(c.StopTimeout)
			}
			continue
		case <-c.queue.Closing():
			if fetching.Err() == nil {
				c.halt(fmt.Errorf("queue %q: consume: %w", c.queue.Name, engine.ErrClosed))
			}
		case <-timeout:
		case <-c.Abort:
		case <-c.handling.Done():
		}
		return
	}
}
