package connwatch

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// urgentWait is how long an urgent call waits for the pool before it turns to the reserve.
const urgentWait = 50 * time.Millisecond

type urgentKey struct{}

// Urgent marks a call, such as the renewal of a lease, that gets a connection even
// when the pool is full.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// IsUrgent reports whether a context is from [Urgent].
func IsUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }

// acquire waits for a connection. A pool tests an idle connection before it hands
// it out, and would wait for ever on a silent one, so each wait has a limit.
//
// A wait for a new connection says nothing against the others. Closing them would give a
// server that is slow to accept connections even more to accept.
func (w *Watcher[C]) acquire(ctx context.Context) (C, error) {
	limit := w.Timeout / 2
	conn, err := w.tryAcquire(ctx, limit)
	if !errors.Is(err, errTimedOut) {
		return conn, err
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	for errors.Is(err, errTimedOut) {
		if !errors.Is(err, errPoolFull) && !w.heardWithin(limit) {
			// The call goes on waiting meanwhile, since a connection may be ready before the answer.
			w.running.Go(func() {
				if _, err := w.sessions(waiting); errors.Is(err, errUnreachable) {
					giveUp(err)
				}
			})
		}
		limit = min(2*limit, 8*w.Timeout)
		conn, err = w.tryAcquire(waiting, limit)
	}
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		err = context.Cause(waiting)
	}
	return conn, err
}

// tryAcquire is one wait for a connection. If that times out, it logs the likely reason.
func (w *Watcher[C]) tryAcquire(ctx context.Context, limit time.Duration) (C, error) {
	began, acquire, hadIdle := time.Now(), w.pool.Acquire, w.pool.HasIdle(ctx)
	urgent := IsUrgent(ctx) && w.reserveWorks()
	if urgent {
		acquire = w.acquireUrgently
	}
	full := !urgent && !hadIdle && w.pool.Full()
	// A connection may reach the call at the last moment, so its test gets more time than the call.
	conn, err := leaveAfter(statedDeadline{ctx, began.Add(limit + w.Timeout/2)}, limit, acquire)
	switch {
	case !errors.Is(err, errTimedOut):
	case full:
		w.warn("oneq: a call is waiting because all of the pool's connections are in use", "waited", limit)
		err = errPoolFull
	case hadIdle:
		w.warn("oneq: no connection was ready in time; closing the idle ones that may have gone silent", "waited", limit)
		w.discardUnusedSince(began)
	default:
		w.warn("oneq: a call is waiting for a connection, as when the server is slow to accept them", "waited", limit)
	}
	return conn, err
}

// statedDeadline gives a context a deadline without the cost of a timer. Whoever uses it
// must cancel the work before that deadline.
type statedDeadline struct {
	context.Context
	deadline time.Time
}

func (c statedDeadline) Deadline() (time.Time, bool) {
	if own, ok := c.Context.Deadline(); ok && own.Before(c.deadline) {
		return own, true
	}
	return c.deadline, true
}

// heardWithin reports whether a call has lately left its connection in working order.
func (w *Watcher[C]) heardWithin(d time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.usedAt) < d
}

// discardUnusedSince closes the idle connections, except those on which a call has ended since t.
func (w *Watcher[C]) discardUnusedSince(t time.Time) {
	w.pool.DiscardIdle(func(key any) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.known[key].usedAt.After(t)
	})
}

// acquireUrgently turns to the reserve if the pool has no connection soon. If the server
// allows no more connections than the pool's, waiting for the pool is all that is left.
func (w *Watcher[C]) acquireUrgently(ctx context.Context) (C, error) {
	conn, err := leaveAfter(ctx, urgentWait, w.pool.Acquire)
	if !errors.Is(err, errTimedOut) {
		return conn, err
	}
	if conn, err = w.pool.AcquireUrgent(ctx); err == nil || ctx.Err() != nil || !w.Server.Answered(err) {
		return conn, err
	}
	w.warn("oneq: the pool is full and the server refuses one more connection, so lease renewals wait for the pool", "error", err)
	w.mu.Lock()
	w.reserveRefusedAt = time.Now()
	w.mu.Unlock()
	return w.pool.Acquire(ctx)
}

func (w *Watcher[C]) reserveWorks() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.reserveRefusedAt) > w.Timeout
}

var (
	errTimedOut = errors.New("no answer in time")
	errPoolFull = fmt.Errorf("%w: the pool is full", errTimedOut)
)

// leaveAfter calls acquire with a time limit, after which it fails with errTimedOut. It cancels the
// context and sets no deadline, at which a pool would close a connection that it is still testing.
func leaveAfter[C Conn](ctx context.Context, limit time.Duration, acquire func(context.Context) (C, error)) (C, error) {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(limit, cancel).Stop()
	conn, err := acquire(limited)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return conn, errTimedOut
	}
	return conn, err
}
