package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/batch"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/wait"
)

// settleTimeout bounds the tries to settle one message.
const settleTimeout = 30 * time.Second

// deliver takes one message through its handler to its fate, and frees its slot.
func (c *consumer) deliver(m *Message) {
	place := c.slots
	defer func() { <-place }()
	if c.MaxAttempts > 0 && m.ReadCount > c.MaxAttempts {
		c.giveUp(m, m.ReadCount-1, "the last attempt never finished: its process died or its lease lapsed")
		return
	}
	ctx, cancel := context.WithCancelCause(c.handling)
	defer cancel(nil)
	stopRenewing := c.keepLease(m, cancel)
	// Deferred, because runtime.Goexit in a handler cannot be recovered from.
	err := errors.New("the handler ended its goroutine")
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			c.Logger.ErrorContext(ctx, "handler panicked", "id", m.ID, "panic", p, "stack", string(debug.Stack()))
		}
		if stopRenewing(err == nil); err == nil {
			place = c.stepAside()
		}
		c.conclude(m, err)
	}()
	// The handler gets its own copy, so that a dead letter is what was sent.
	own := *m
	own.Body, own.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
	err = c.handler(ctx, own)
}

// stepAside moves a handled message out of its slot if there is room, and returns where it is.
func (c *consumer) stepAside() chan struct{} {
	select {
	case c.handled <- struct{}{}:
		<-c.slots
		return c.handled
	default:
		return c.slots
	}
}

// conclude settles a message by what its handler returned.
func (c *consumer) conclude(m *Message, err error) {
	if err == nil {
		v := verbDelete
		if c.Archive {
			v = verbArchive
		}
		c.settle(m, v, 0)
		return
	}
	v := verdictIn(err)
	if v == nil {
		v = &verdict{after: backoff.After(m.ReadCount, c.MinBackoff, c.MaxBackoff)}
	}
	// fmt survives an Error method that panics, as that of a nil pointer may.
	reason := storable(fmt.Sprint(err))
	switch {
	case v.kind == halt:
		c.halt(err)
		c.release(m)
	case v.kind != permanent && c.handling.Err() != nil:
		c.release(m)
	case v.kind == permanent || c.MaxAttempts > 0 && m.ReadCount >= c.MaxAttempts:
		c.giveUp(m, m.ReadCount, reason)
	default:
		after := min(max(0, v.after), limits.Duration)
		c.Logger.WarnContext(c.handling, "handler failed", "id", m.ID, "attempt", m.ReadCount, "error", reason, "retry_in", after)
		c.settle(m, verbSetVisibility, after)
	}
}

func (c *consumer) settle(m *Message, v verb, visibility time.Duration) {
	_ = c.persist(m, func(ctx context.Context) error { return c.queue.settle(ctx, v, visibility, []Receipt{m.Receipt}) })
}

// release undoes the read. It is tried once only: after a try that got through
// unseen, the same receipt would belong to the message's next reader.
func (c *consumer) release(m *Message) {
	ctx, cancel := c.settleContext()
	defer cancel()
	if err := c.queue.settle(ctx, verbUnread, 0, []Receipt{m.Receipt}); err != nil && !errors.Is(err, ErrStaleReceipt) {
		c.Logger.WarnContext(ctx, "cannot release a message; it returns when its lease lapses", "id", m.ID, "error", err)
	}
}

func (c *consumer) giveUp(m *Message, attempts int, reason string) {
	f := &Failure{Queue: c.queue.name, ID: m.ID, Attempts: attempts, Error: reason, FailedAt: time.Now().UTC()}
	var p parcel
	p.add(c.queue.leaseOf(m.Receipt), resent(*m, f))
	if c.persist(m, func(ctx context.Context) error { return c.queue.bury(ctx, c.dead, m.Receipt, &p) }) == nil {
		c.Logger.ErrorContext(c.handling, "message moved to dead letters", "id", m.ID, "attempts", attempts, "error", reason, "dead_letter", c.dead.name)
	}
}

// settleContext bounds the settling of one message. A handler that returns late
// in the second stage of stopping still gets its share of time.
func (c *consumer) settleContext() (context.Context, context.CancelFunc) {
	if c.handling.Err() != nil {
		return context.WithTimeout(context.WithoutCancel(c.handling), batch.Grace)
	}
	return context.WithTimeout(c.settling, settleTimeout)
}

// persist repeats a settling call through a passing fault. It gives up in the
// end, and the message then comes back by itself.
func (c *consumer) persist(m *Message, settle func(context.Context) error) error {
	ctx, cancel := c.settleContext()
	defer cancel()
	for failures := 1; ; failures++ {
		err := settle(ctx)
		// A stale receipt needs no word: the handler settled the message itself, an
		// earlier try got through, or the lease's keeper has reported its loss.
		if err == nil || errors.Is(err, ErrStaleReceipt) {
			return err
		}
		c.Logger.ErrorContext(ctx, "cannot settle a message", "id", m.ID, "error", err)
		if lasting(err) || wait.For(ctx, backoff.After(failures, minOutagePause, maxOutagePause)) != nil {
			return err
		}
	}
}
