package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/engine/deadletter"
	"github.com/oneq-go/queue/internal/wait"
)

// settleTimeout bounds the tries to settle one message.
const settleTimeout = 30 * time.Second

func (d *delivery) settle(action engine.Action, visibility time.Duration) {
	d.retrySettle(func(ctx context.Context, wasLocked bool) error {
		how := engine.Settlement{Action: action, Visibility: engine.RoundUp(visibility), WasLocked: wasLocked}
		return d.queue.TrySettle(ctx, how, d.msg.Lease)
	})
}

// release undoes the Read, so that no attempt is counted. It is not retried after a failure.
// If the failed try did take effect, the next reader gets the same lease, and a retry would
// take the message from that reader.
func (d *delivery) release() {
	ctx, cancel := d.settleContext()
	defer cancel()
	err := d.queue.WhileLocked(ctx, func(wasLocked bool) error {
		if wasLocked {
			d.releaseSlotEarly(d.unsettled)
		}
		return d.queue.TrySettle(ctx, engine.Settlement{Action: engine.Unread, WasLocked: wasLocked}, d.msg.Lease)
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
	b.Add(m.Lease, deadletter.ToOutgoing(m, f))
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
		pause := engine.RoundUp(max(d.Visibility, backoff.After(m.ReadCount, d.MinBackoff, d.MaxBackoff)))
		if d.queue.TrySettle(ctx, engine.Settlement{Action: engine.SetVisibility, Visibility: pause}, m.Lease) != nil {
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
