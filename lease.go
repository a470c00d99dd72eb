package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/engine/batch"
)

// leaseKeeper renews one message's lease while its handler runs.
type leaseKeeper struct {
	*consumer
	msg *Message
	// expires is the earliest time at which the lease can lapse. It counts from before
	// the call that took or renewed the lease, since the reply may have been slow.
	expires time.Time
	// settledInTx says that the handler has settled the message in a transaction
	// of its own. Until that ends, nobody can renew the lease or read the message.
	settledInTx atomic.Bool

	timer         *time.Timer
	cancel        context.CancelFunc
	stopped, done chan struct{}
}

// leaseKey is the key of the leaseKeeper in a handler's context.
type leaseKey struct{}

// noteSettledInTx tells a handler's leaseKeeper if its message is among those that
// a transaction has just settled.
func noteSettledInTx(ctx context.Context, receipts []Receipt, held []bool) {
	if k, ok := ctx.Value(leaseKey{}).(*leaseKeeper); ok {
		if i := slices.Index(receipts, k.msg.Receipt); i >= 0 && held[i] {
			k.settledInTx.Store(true)
		}
	}
}

func (c *consumer) renewalKey(wasLocked bool) settleKey {
	return settleKey{queue: c.queue.name, verb: verbSetVisibility, visibility: c.Visibility, wasLocked: wasLocked}
}

// confirmLease renews a lease that a slow Read has mostly used up, so that no handler
// starts on a message that another reader may have. It returns the lease's new start.
func (c *consumer) confirmLease(m *Message, leased time.Time) (time.Time, error) {
	if time.Since(leased) < c.Visibility-c.Visibility/3 {
		return leased, nil
	}
	ctx, cancel := c.settleContext()
	defer cancel()
	asked := time.Now()
	return asked, c.queue.trySettle(ctx, c.renewalKey(false), m.Receipt)
}

// keepLease renews a lease each third of its length, and calls lost if it cannot.
func (c *consumer) keepLease(m *Message, leased time.Time, lost context.CancelCauseFunc) *leaseKeeper {
	k := &leaseKeeper{consumer: c, msg: m, expires: leased.Add(c.Visibility), stopped: make(chan struct{}), done: make(chan struct{})}
	// A handler that is slow to stop still needs its lease.
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.handling))
	k.cancel = cancel
	k.timer = time.AfterFunc(c.Visibility/3-time.Since(leased), func() {
		defer close(k.done)
		err := k.renew(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		lost(err)
		c.Logger.WarnContext(ctx, "lease lost", "id", m.ID, "error", err)
		select {
		case <-k.stopped:
		case <-time.After(batch.Grace):
			c.Logger.WarnContext(ctx, "handler ignores its cancelled context, and runs on without a lease", "id", m.ID)
		}
	})
	return k
}

// stop ends the renewals. Unless told to hurry, it waits for a renewal under way,
// which could otherwise land later and undo a retry's delay.
func (k *leaseKeeper) stop(hurry bool) {
	defer k.cancel()
	if k.timer.Stop() {
		return
	}
	close(k.stopped)
	if hurry {
		k.cancel()
	}
	select {
	case <-k.done:
	case <-k.settling.Done():
		k.cancel()
		<-k.done
	}
}

// renew returns nil once it is stopped or has nothing left to renew, and otherwise
// why the lease is lost.
func (k *leaseKeeper) renew(ctx context.Context) error {
	for err := error(nil); ; {
		asked, wasSettled := time.Now(), k.settledInTx.Load()
		if err == nil || wasSettled || asked.Before(k.expires) {
			err = k.try(ctx, err)
		}
		pause := min(k.Visibility/20, maxLockPause)
		switch settled := k.settledInTx.Load(); {
		case err == nil:
			// A transaction that had settled the message has rolled back.
			k.settledInTx.CompareAndSwap(wasSettled, false)
			k.expires, pause = asked.Add(k.Visibility), k.Visibility/3-time.Since(asked)
		case errors.Is(err, ErrStaleReceipt):
			if settled && k.isGone(ctx) {
				return nil
			}
			return err
		case settled && (isLocked(err) || errors.Is(err, context.DeadlineExceeded)):
			// The handler's own transaction holds the message, which is as good as a lease.
		case lasting(err) || !time.Now().Before(k.expires):
			return fmt.Errorf("%w: the lease could not be renewed: %w", ErrStaleReceipt, err)
		default:
			pause = min(pause, time.Until(k.expires))
		}
		select {
		case <-time.After(pause):
		case <-k.stopped:
			return nil
		}
	}
}

// isGone tells a handler's commit, which leaves no message, from its rollback and another Read.
func (k *leaseKeeper) isGone(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, batch.Grace)
	defer cancel()
	res, err := k.queue.peek(ctx, PeekOptions{After: k.msg.ID - 1, Max: 1})
	return err == nil && (len(res.Messages) == 0 || res.Messages[0].ID != k.msg.ID)
}

// try renews the lease once, given the error of the try before. A batch can stall on
// a dead connection, so a try in one gets only part of the time, and the next goes alone.
func (k *leaseKeeper) try(ctx context.Context, last error) error {
	q, timeout := k.queue, time.Until(k.expires)
	switch {
	case k.settledInTx.Load():
		timeout = k.Visibility / 4
	case last == nil || isLocked(last):
		timeout = min(timeout, k.Visibility/4)
	default:
		q = q.ungrouped()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return q.trySettle(ctx, k.renewalKey(isLocked(last)), k.msg.Receipt)
}

// ungrouped returns a handle whose calls go to the driver one by one.
func (q *Queue) ungrouped() *Queue {
	alone := *q
	alone.alone = true
	return &alone
}
