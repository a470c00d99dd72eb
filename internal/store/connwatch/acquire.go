package connwatch

import (
	"context"
	"errors"
	"time"
)

type urgentKey struct{}

// Urgent marks a call, such as the renewal of a lease, that gets a connection even
// when the pool is full.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// IsUrgent reports whether a context is from [Urgent].
func IsUrgent(ctx context.Context) bool { return ctx.Value(urgentKey{}) != nil }

// acquire waits for a connection. A pool tests an idle connection before it hands
// it out, and would wait for ever on a silent one, so each wait has a limit.
func (w *Watcher[C]) acquire(ctx context.Context) (conn C, err error) {
	urgent := IsUrgent(ctx)
	for limit := w.Timeout / 2; ; limit = min(2*limit, 8*w.Timeout) {
		full := w.pool.Full()
		if urgent && !full {
			// Another call may take the last connection first.
			if conn, err = within(ctx, 100*time.Millisecond, w.pool.Acquire); !errors.Is(err, errTimedOut) {
				return conn, err
			}
		}
		acquire := w.pool.Acquire
		if urgent {
			acquire = w.pool.AcquireUrgent
		}
		if conn, err = within(ctx, limit, acquire); !errors.Is(err, errTimedOut) {
			return conn, err
		}
		if full && !urgent {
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
