package connwatch

import (
	"context"
	"errors"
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
func (w *Watcher[C]) acquire(ctx context.Context) (conn C, err error) {
	for limit := w.Timeout / 2; ; limit = min(2*limit, 8*w.Timeout) {
		acquire, full := w.pool.Acquire, w.pool.Full()
		if IsUrgent(ctx) && w.reserveWorks() {
			acquire, full = w.acquireUrgently, false
		}
		if conn, err = within(ctx, limit, acquire); !errors.Is(err, errTimedOut) {
			return conn, err
		}
		if full {
			w.warn("oneq: a call is waiting because all of the pool's connections are in use", "waited", limit)
			continue
		}
		w.warn("oneq: no connection was ready in time; closing the idle ones, which may have gone silent", "waited", limit)
		w.pool.DiscardIdle()
		if _, err := w.sessions(ctx); errors.Is(err, errUnreachable) {
			return conn, err
		}
	}
}

// acquireUrgently turns to the reserve if the pool has no connection soon. If the server
// allows no more connections than the pool's, waiting for the pool is all that is left.
func (w *Watcher[C]) acquireUrgently(ctx context.Context) (C, error) {
	conn, err := within(ctx, urgentWait, w.pool.Acquire)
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

var errTimedOut = errors.New("no answer in time")

// within is fn with a time limit, after which it fails with errTimedOut.
func within[T any](ctx context.Context, limit time.Duration, fn func(context.Context) (T, error)) (T, error) {
	deadline := time.Now().Add(limit)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	res, err := fn(limited)
	// A socket's deadline can pass a moment before the context's does.
	if err != nil && ctx.Err() == nil && !time.Now().Before(deadline) {
		return res, errTimedOut
	}
	return res, err
}
