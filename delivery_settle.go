package queue

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/wait"
)

// settleTimeout bounds the tries to settle one message.
const settleTimeout = 30 * time.Second

func (d *delivery) settle(v verb, visibility time.Duration) {
	d.persist(func(ctx context.Context, wasLocked bool) error {
		key := settleKey{queue: d.queue.name, verb: v, visibility: roundUp(visibility), wasLocked: wasLocked}
		return d.queue.trySettle(ctx, key, d.msg.Receipt)
	})
}

// release undoes the read. It is not repeated after a failure: if a try got through
// unseen, the same receipt would belong to the message's next reader.
func (d *delivery) release() {
	ctx, cancel := d.settleContext()
	defer cancel()
	err := d.queue.whileLocked(ctx, func(wasLocked bool) error {
		if wasLocked {
			d.moveTo(d.unsettled)
		}
		return d.queue.trySettle(ctx, settleKey{queue: d.queue.name, verb: verbUnread, wasLocked: wasLocked}, d.msg.Receipt)
	})
	if err != nil && !errors.Is(err, ErrStaleReceipt) {
		d.Logger.WarnContext(ctx, "cannot release a message; it returns when its lease lapses", "id", d.msg.ID, "error", err)
	}
}

// giveUp moves the message to dead letters. If the store works but the dead-letter
// queue does not, the message stays, and comes again after a pause.
func (d *delivery) giveUp(attempts int, reason string) {
	m := d.msg
	f := &Failure{Queue: d.queue.name, ID: m.ID, Attempts: attempts, Error: reason, FailedAt: time.Now().UTC()}
	var p parcel
	p.add(d.queue.leaseOf(m.Receipt), resent(*m, f))
	log := d.Logger.With("id", m.ID, "attempts", attempts, "error", reason, "dead_letter", d.dead.name)
	d.persist(func(ctx context.Context, _ bool) error {
		err := d.queue.bury(ctx, d.dead, m.Receipt, &p)
		switch {
		case err == nil:
			if len(p.newIDs) == 1 {
				log = log.With("dead_letter_id", p.newIDs[0])
			}
			log.ErrorContext(ctx, "message moved to dead letters")
			return nil
		case p.copied || isLocked(err) || lasting(err) && !refused(err):
			return err
		case !refused(err) && d.dead.checkUsable(ctx) == nil:
			return err
		}
		pause := roundUp(max(d.Visibility, backoff.After(m.ReadCount, d.MinBackoff, d.MaxBackoff)))
		if d.queue.trySettle(ctx, settleKey{queue: d.queue.name, verb: verbSetVisibility, visibility: pause}, m.Receipt) != nil {
			return err
		}
		log.ErrorContext(ctx, "cannot move a message to dead letters; it stays in its queue", "cause", err, "retry_in", pause)
		return nil
	})
}

// settleContext bounds the settling of one message. A handler that returns late
// in the second stage of stopping still gets its share of time.
func (c *consumer) settleContext() (context.Context, context.CancelFunc) {
	if c.handling.Err() != nil {
		return context.WithTimeout(context.WithoutCancel(c.handling), batch.Grace)
	}
	return context.WithTimeout(c.settling, settleTimeout)
}

// persist repeats a settling call through a lock or a passing fault. The message
// gives up its slot after the first failure, so that it holds up no other. If the
// tries run out, the message comes back by itself.
func (d *delivery) persist(settle func(ctx context.Context, wasLocked bool) error) {
	ctx, cancel := d.settleContext()
	defer cancel()
	var err error
	for failures := 1; ; failures++ {
		// A stale receipt needs no word: the handler settled the message itself, an
		// earlier try got through, or the lease's keeper has reported its loss.
		if err = settle(ctx, isLocked(err)); err == nil || errors.Is(err, ErrStaleReceipt) {
			return
		}
		if lasting(err) || !d.moveTo(d.unsettled) {
			break
		}
		pause := backoff.After(failures, minOutagePause, maxOutagePause)
		if isLocked(err) {
			pause = backoff.After(failures, minLockPause, maxLockPause)
		} else if failures == 1 {
			d.Logger.ErrorContext(ctx, "cannot settle a message; trying again", "id", d.msg.ID, "error", err)
		}
		if wait.For(ctx, pause) != nil {
			break
		}
	}
	d.Logger.ErrorContext(ctx, "cannot settle a message; it returns when its lease lapses", "id", d.msg.ID, "error", err)
}
