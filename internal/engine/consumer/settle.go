package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/engine/deadletter"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/wait"
)

// settleTimeout bounds the tries to settle one message.
const settleTimeout = 30 * time.Second

func (d *delivery) settle(how engine.Settlement) {
	d.retrySettle(func(ctx context.Context, wasLocked bool) error {
		how.WasLocked = wasLocked
		return d.queue.TrySettle(ctx, how, d.msg.Lease)
	})
}

// retryLater hides a message until its next attempt, with the error of this one.
func retryLater(after time.Duration, reason string) engine.Settlement {
	return engine.Settlement{Action: engine.SetVisibility, Visibility: limits.RoundUp(after), Note: engine.CleanText(reason, limits.Note), HasNote: true}
}

// release undoes the Read, so that no attempt is counted.
func (d *delivery) release() { d.unread(engine.Settlement{Action: engine.Unread}) }

// snooze undoes the Read, and hides the message. The delay is never zero, which would put the
// message back at the front of the queue.
func (d *delivery) snooze(after time.Duration) {
	d.Logger.DebugContext(d.handling, "handler snoozed a message", "id", d.msg.ID, "retry_in", after)
	if !d.queue.HasNotes() {
		d.Logger.WarnContext(d.handling, "this driver has no notes, so a snooze counts as an attempt", "id", d.msg.ID)
	}
	d.unread(engine.Settlement{Action: engine.Unread, Visibility: limits.RoundUp(max(1, after)), Note: engine.LastError(d.msg), HasNote: true})
}

// unread is not retried after a failure. If the failed try did take effect, the next reader
// gets the same lease, and a retry would take the message from that reader.
func (d *delivery) unread(how engine.Settlement) {
	ctx, cancel := d.settleContext()
	defer cancel()
	err := d.queue.WhileLocked(ctx, func(wasLocked bool) error {
		if wasLocked {
			d.releaseSlotEarly(d.unsettled)
		}
		how.WasLocked = wasLocked
		return d.queue.TrySettle(ctx, how, d.msg.Lease)
	})
	if err != nil && !errors.Is(err, engine.ErrStaleReceipt) {
		d.Logger.WarnContext(ctx, "cannot release a message; it returns when its lease lapses", "id", d.msg.ID, "error", err)
	}
}

// moveToDeadLetter moves the message to dead letters. If the store works but the dead-letter
// queue does not, the message stays, and comes again after a pause.
func (d *delivery) moveToDeadLetter(attempts int, reason string) {
	m := d.msg
	f := &deadletter.Failure{Queue: d.queue.Name, ID: m.ID, Attempts: attempts, Error: reason, FailedAt: time.Now().UTC()}
	var b engine.MoveBatch
	storeNow := m.VisibleAt.Add(time.Since(d.readAt) - d.Visibility)
	b.Add(m.Lease, deadletter.Of(m, f, storeNow))
	log := d.Logger.With("id", m.ID, "attempts", attempts, "error", reason, "dead_letter", d.dead.Name)
	d.retrySettle(func(ctx context.Context, _ bool) error {
		err := deadletter.Move(ctx, d.queue, d.dead, m.Lease, &b)
		switch {
		case err == nil:
			if len(b.NewIDs) == 1 {
				log = log.With("dead_letter_id", b.NewIDs[0])
			}
			log.ErrorContext(ctx, "message moved to dead letters")
			return nil
		case b.Copied || engine.IsLocked(err) || engine.IsPermanent(err) && !engine.IsRefusal(err):
			return err
		case !engine.IsRefusal(err) && d.dead.CheckUsable(ctx) == nil:
			return err
		}
		pause := limits.RoundUp(max(d.Visibility, backoff.After(m.ReadCount, d.MinBackoff, d.MaxBackoff)))
		if d.queue.TrySettle(ctx, retryLater(pause, reason), m.Lease) != nil {
			return err
		}
		log.ErrorContext(ctx, "cannot move a message to dead letters; it stays in its queue", "cause", err, "retry_in", pause)
		return nil
	})
}

// settleContext limits the time to settle one message. If the handler returns during the
// second stage of stopping, its message still gets a full grace period.
func (c *Consumer) settleContext() (context.Context, context.CancelFunc) {
	if c.handling.Err() != nil {
		return context.WithTimeout(context.WithoutCancel(c.handling), batch.Grace)
	}
	return context.WithTimeout(c.settling, settleTimeout)
}

// retrySettle retries a settling call that meets a lock or a temporary failure. The message
// releases its slot after the first failure, so that it delays no other. If the time runs
// out, the message is delivered again when its lease lapses.
func (d *delivery) retrySettle(settle func(ctx context.Context, wasLocked bool) error) {
	ctx, cancel := d.settleContext()
	defer cancel()
	var err error
	for failures := 1; ; failures++ {
		// A stale receipt is not logged. Either the handler settled the message itself, an
		// earlier try took effect, or the leaseKeeper has logged the loss already.
		if err = settle(ctx, engine.IsLocked(err)); err == nil || errors.Is(err, engine.ErrStaleReceipt) {
			return
		}
		if engine.IsPermanent(err) || !d.releaseSlotEarly(d.unsettled) {
			break
		}
		pause := backoff.After(failures, minOutagePause, maxOutagePause)
		if engine.IsLocked(err) {
			pause = backoff.After(failures, engine.MinLockPause, engine.MaxLockPause)
		} else if failures == 1 {
			d.Logger.ErrorContext(ctx, "cannot settle a message; trying again", "id", d.msg.ID, "error", err)
		}
		if wait.For(ctx, pause) != nil {
			break
		}
	}
	d.Logger.ErrorContext(ctx, "cannot settle a message; it returns when its lease lapses", "id", d.msg.ID, "error", err)
}
