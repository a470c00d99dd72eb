package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/batch"
)

// leaseKeeper renews one message's lease while its handler runs.
type leaseKeeper struct {
	*Consumer
	msg *driver.Message
	// expires is the earliest time at which the lease can lapse. It counts from before
	// the call that took or renewed the lease, since the reply may have been slow.
	expires time.Time
	// settledInTx says that the handler has settled the message in a transaction
	// of its own. Until that ends, nobody can renew the lease or read the message.
	settledInTx atomic.Bool

	timer *time.Timer
	// The fields below are set by prepare. Most handlers return before the first renewal, and
	// never need them.
	prepared      sync.Once
	renewing      context.Context
	cancel        context.CancelFunc
	stopped, done chan struct{}
}

func (k *leaseKeeper) prepare() {
	k.prepared.Do(func() {
		// A handler that is slow to stop still needs its lease.
		k.renewing, k.cancel = context.WithCancel(context.WithoutCancel(k.handling))
		k.stopped, k.done = make(chan struct{}), make(chan struct{})
	})
}

// leaseKey is the key of the leaseKeeper in a handler's context.
type leaseKey struct{}

// NoteSettledInTx is called after a caller's transaction has settled messages. If ctx is a
// handler's, and its message is among them, that message's leaseKeeper is told.
func NoteSettledInTx(ctx context.Context, queue string, leases []driver.Lease, held []bool) {
	if k, ok := ctx.Value(leaseKey{}).(*leaseKeeper); ok && k.queue.Name == queue {
		if i := slices.Index(leases, k.msg.Lease); i >= 0 && held[i] {
			k.settledInTx.Store(true)
		}
	}
}

// renewOnce extends a message's lease by the consumer's visibility time.
func (c *Consumer) renewOnce(ctx context.Context, q *engine.Queue, m *driver.Message, wasLocked bool) error {
	err := q.TrySettle(ctx, engine.Settlement{Action: engine.SetVisibility, Visibility: c.Visibility, WasLocked: wasLocked}, m.Lease)
	if errors.Is(err, engine.ErrStaleReceipt) {
		return q.WrapError(string(engine.SetVisibility), c.StaleError(m.Lease))
	}
	return err
}

// confirmLease renews a lease that a slow Read has mostly used up, so that no handler
// starts on a message that another reader may have. It returns the lease's new start.
func (c *Consumer) confirmLease(m *driver.Message, leased time.Time) (time.Time, error) {
	if time.Since(leased) < c.Visibility-c.Visibility/3 {
		return leased, nil
	}
	ctx, cancel := c.settleContext()
	defer cancel()
	asked := time.Now()
	return asked, c.renewOnce(ctx, c.queue, m, false)
}

// keepLease renews a lease each third of its length, and calls lost if it cannot.
func (c *Consumer) keepLease(m *driver.Message, leased time.Time, lost context.CancelCauseFunc) *leaseKeeper {
	k := &leaseKeeper{Consumer: c, msg: m, expires: leased.Add(c.Visibility)}
	k.timer = time.AfterFunc(c.Visibility/3-time.Since(leased), func() {
		k.prepare()
		ctx := k.renewing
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
	if k.timer.Stop() {
		return
	}
	k.prepare()
	defer k.cancel()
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
		pause := min(k.Visibility/20, engine.MaxLockPause)
		switch settled := k.settledInTx.Load(); {
		case err == nil:
			// A transaction that had settled the message has rolled back.
			k.settledInTx.CompareAndSwap(wasSettled, false)
			k.expires, pause = asked.Add(k.Visibility), k.Visibility/3-time.Since(asked)
		case errors.Is(err, engine.ErrStaleReceipt):
			if settled && k.isGone(ctx) {
				return nil
			}
			return err
		case settled && (engine.IsLocked(err) || errors.Is(err, context.DeadlineExceeded)):
			// The handler's own transaction holds the message, which is as good as a lease.
		case engine.IsPermanent(err) || !time.Now().Before(k.expires):
			return fmt.Errorf("%w: the lease could not be renewed: %w", engine.ErrStaleReceipt, err)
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

// isGone reports whether the message has left the queue. If so, the handler committed its
// transaction. If not, it rolled back, and another reader has the message.
func (k *leaseKeeper) isGone(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, batch.Grace)
	defer cancel()
	_, found, err := k.queue.Find(ctx, k.msg.ID)
	return err == nil && !found
}

// try renews the lease once, given the error of the try before. A batch can stall on a dead
// connection, so a batched try gets a quarter of the lease, and its retry is not batched.
func (k *leaseKeeper) try(ctx context.Context, last error) error {
	q, timeout := k.queue, time.Until(k.expires)
	switch {
	case k.settledInTx.Load():
		timeout = k.Visibility / 4
	case last == nil || engine.IsLocked(last):
		timeout = min(timeout, k.Visibility/4)
	default:
		q = q.Unbatched()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return k.renewOnce(ctx, q, k.msg, engine.IsLocked(last))
}
