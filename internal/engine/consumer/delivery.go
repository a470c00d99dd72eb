package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/engine/deadletter"
	"github.com/oneq-go/queue/internal/limits"
)

// delivery is one message in a consumer, from its Read until it is settled.
type delivery struct {
	*Consumer
	msg *driver.Message
	// place is the semaphore in which the delivery holds an entry: the consumer's slots,
	// handled or unsettled.
	place chan struct{}
	lease *leaseKeeper
	// readAt is this machine's time when the Read returned.
	readAt time.Time
}

// deliver runs the handler on a message that was leased no earlier than leased,
// settles the message, and frees its slot.
func (c *Consumer) deliver(m *driver.Message, leased time.Time) {
	batch.GrowStackForCall()
	c.queue.Scheduler.Started()
	d := &delivery{Consumer: c, msg: m, place: c.slots, readAt: time.Now()}
	if c.MaxAttempts > 0 && m.ReadCount > c.MaxAttempts {
		defer d.finish()
		d.moveToDeadLetter(m.ReadCount-1, lastKnownError(m))
		return
	}
	leased, err := c.confirmLease(m, leased)
	if err != nil {
		defer d.finish()
		c.Logger.WarnContext(c.handling, "the Read took most of the lease, which could not be renewed; the handler is not run", "id", m.ID, "error", err)
		d.release()
		return
	}
	d.handle(leased)
}

// lastKnownError is the reason for the dead letter of a message that has had all its attempts.
func lastKnownError(m *driver.Message) string {
	const unknown = "the last attempt's outcome was not stored: its process died, its lease lapsed or the move to dead letters failed"
	switch text := engine.LastError(m); {
	case text == "":
		return unknown
	case m.Note.ReadCount == m.ReadCount-1:
		return text
	default:
		return unknown + "; an earlier attempt failed with: " + text
	}
}

func (d *delivery) finish() {
	<-d.place
	d.running.Done()
}

func (d *delivery) handle(leased time.Time) {
	ctx, cancel := context.WithCancelCause(d.handling)
	defer cancel(nil)
	d.lease = d.keepLease(d.msg, leased, cancel)
	d.active.add(d)
	// Deferred, because runtime.Goexit in a handler cannot be recovered from.
	err := errors.New("the handler ended its goroutine")
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			d.Logger.ErrorContext(ctx, "handler panicked", "id", d.msg.ID, "panic", p, "stack", string(debug.Stack()))
		}
		if !d.active.remove(d) {
			return // The consumer has abandoned the delivery.
		}
		defer d.finish()
		if d.lease.stop(err == nil); err == nil {
			d.releaseSlotEarly(d.handled)
		}
		d.settleResult(err, errors.Is(context.Cause(ctx), engine.ErrStaleReceipt))
	}()
	// The handler gets a copy, so that its changes cannot reach a dead letter.
	own := *d.msg
	own.Body, own.Headers = bytes.Clone(own.Body), maps.Clone(own.Headers)
	err = d.runHandler(context.WithValue(ctx, leaseKey{}, d.lease), own)
}

// runHandler runs the handler, within the consumer's Timeout. A handler that outlasts it keeps
// its lease, so that no other runs beside it, and its result counts.
func (d *delivery) runHandler(ctx context.Context, m driver.Message) error {
	if d.Timeout == 0 {
		return d.handler(ctx, m)
	}
	timedOut := fmt.Errorf("the attempt timed out after %v: %w", d.Timeout, context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(ctx, d.Timeout, timedOut)
	defer cancel()
	defer time.AfterFunc(d.Timeout+batch.Grace, func() {
		d.Logger.WarnContext(ctx, "handler ignores its timeout, and keeps its message", "id", m.ID, "timeout", d.Timeout)
	}).Stop()
	err := d.handler(ctx, m)
	if err != nil && ActionIn(err) == nil && errors.Is(context.Cause(ctx), timedOut) && err != timedOut { //nolint:errorlint // Only the cause itself says it already.
		err = fmt.Errorf("the attempt timed out after %v: %w", d.Timeout, err)
	}
	return err
}

// abandon ends a delivery whose handler will not stop. What the handler returns later is ignored.
func (d *delivery) abandon() {
	defer d.finish()
	d.Logger.ErrorContext(d.handling, "handler ignores its cancelled context; releasing its message and leaving it running", "id", d.msg.ID)
	d.lease.stop(true)
	d.release()
}

// releaseSlotEarly moves the delivery to another semaphore, if that has room.
func (d *delivery) releaseSlotEarly(place chan struct{}) bool {
	if place == d.place {
		return true
	}
	select {
	case place <- struct{}{}:
		<-d.place
		d.place = place
		return true
	default:
		return false
	}
}

// settleResult settles the message according to what its handler returned.
func (d *delivery) settleResult(err error, leaseLost bool) {
	if err == nil {
		action := engine.Delete
		if d.Archive {
			action = engine.Archive
		}
		d.settle(engine.Settlement{Action: action})
		return
	}
	attempt := d.msg.ReadCount
	asked := ActionIn(err)
	if asked == nil {
		asked = &ActionError{After: backoff.After(attempt, d.MinBackoff, d.MaxBackoff)}
	}
	// fmt survives an Error method that panics, as that of a nil pointer may.
	reason := engine.CleanText(fmt.Sprint(err), deadletter.MaxText)
	after := min(max(0, asked.After), limits.Duration)
	switch {
	case asked.Action == Halt:
		d.halt(err)
		d.release()
	case asked.Action == Snooze:
		d.snooze(after)
	case asked.Action != GiveUp && d.handling.Err() != nil:
		d.release()
	case asked.Action == GiveUp || d.MaxAttempts > 0 && attempt >= d.MaxAttempts:
		d.moveToDeadLetter(attempt, reason)
	default:
		log := d.Logger.With("id", d.msg.ID, "attempt", attempt, "error", reason)
		if !leaseLost { // Otherwise the message may be gone, as after Cancel.
			log = log.With("retry_in", after)
		}
		log.WarnContext(d.handling, "handler failed")
		d.settle(retryLater(after, reason))
	}
}

// deliverySet is a set that is safe for concurrent use.
type deliverySet struct {
	mu  sync.Mutex
	all map[*delivery]struct{}
}

func (s *deliverySet) add(d *delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[*delivery]struct{}{}
	}
	s.all[d] = struct{}{}
}

// remove reports whether d was in the set.
func (s *deliverySet) remove(d *delivery) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.all[d]
	delete(s.all, d)
	return ok
}

func (s *deliverySet) list() []*delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.all))
}
