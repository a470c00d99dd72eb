package consumer

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// readTimeout limits one Read. It gets a consumer past a silent connection on a driver
	// that cannot detect one, and brings a long wait for a lock into the log.
	readTimeout = time.Minute
	// emptyCheckInterval is how often an UntilEmpty consumer looks again when only hidden messages are left.
	emptyCheckInterval = time.Second
)

// fetch starts a handler for each message until the context ends.
func (c *Consumer) fetch(ctx context.Context) error {
	for free := c.takeSlots(ctx); free > 0; free = c.takeSlots(ctx) {
		empty, err := c.fillSlots(ctx, free)
		switch {
		case empty || ctx.Err() != nil:
			return nil //nolint:nilerr // The error is the stop that the caller asked for.
		case engine.IsPermanent(err):
			return err
		case err != nil:
			c.readFailures++
			pause := backoff.After(c.readFailures, minOutagePause, maxOutagePause)
			c.Logger.ErrorContext(ctx, "cannot read from the store", "error", err, "retry_in", pause)
			_ = wait.For(ctx, pause)
		}
	}
	return nil
}

// takeSlots waits for a free slot, and takes every other that is free.
func (c *Consumer) takeSlots(ctx context.Context) (n int) {
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	c.queue.Scheduler.Yield()
	for n = 1; n < limits.BatchLen && len(c.slots) < cap(c.slots); n++ {
		c.slots <- struct{}{}
	}
	return n
}

// fillSlots reads a message for each free slot, and releases the slots that it got none
// for. It reports whether an UntilEmpty consumer is done.
func (c *Consumer) fillSlots(ctx context.Context, free int) (empty bool, _ error) {
	msgs, asked, err := c.read(ctx, free)
	c.queue.Scheduler.Expect(len(msgs))
	c.running.Add(len(msgs))
	for i := range msgs {
		go c.deliver(&msgs[i], asked)
	}
	for range free - len(msgs) {
		<-c.slots
	}
	if c.onlyHidden = false; err != nil || !c.UntilEmpty || len(msgs) > 0 || len(c.slots) > 0 {
		return false, err
	}
	found, err := c.hasMessage(ctx)
	c.onlyHidden = found && len(c.handled)+len(c.unsettled) == 0
	return err == nil && !found, err
}

// hasMessage uses Peek, because Metrics would count the whole backlog. It starts at the
// message that it found last time, since a store may be slow to find a queue's lowest ID.
func (c *Consumer) hasMessage(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for {
		res, err := c.queue.Peek(ctx, driver.PeekRequest{After: c.peekAfter, Max: 1})
		switch {
		case len(res.Messages) > 0:
			c.peekAfter = res.Messages[0].ID - 1
			return true, nil
		case err != nil || c.peekAfter == 0:
			return false, err
		}
		c.peekAfter = 0
	}
}

// read waits for messages. Their leases began no earlier than the time that it returns.
func (c *Consumer) read(ctx context.Context, most int) (msgs []driver.Message, asked time.Time, err error) {
	limit := limits.Duration
	switch {
	case c.onlyHidden:
		limit = emptyCheckInterval
	case c.UntilEmpty:
		limit = engine.PollInterval
	}
	opts := engine.ReadOptions{Visibility: c.Visibility, Max: most, Wait: limit}
	msgs, err = c.queue.ReadWith(ctx, opts, func(ctx context.Context, read func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		asked = time.Now()
		err := read(ctx)
		if err == nil && c.readFailures > 0 {
			c.readFailures = 0
			c.Logger.InfoContext(ctx, "reading from the store again")
		}
		return err
	})
	return msgs, asked, err
}
