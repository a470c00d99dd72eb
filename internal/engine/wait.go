package engine

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/waitlist"
)

const (
	// PollInterval is how often a waiting Read looks for a message that no wake-up announced.
	PollInterval = 250 * time.Millisecond
	// fallbackInterval takes the place of PollInterval when the driver polls the queue itself.
	fallbackInterval = 10 * time.Minute
)

// readUntilFound calls read until it finds messages or the time is up. Of the Reads that
// wait on one queue, only the first polls the store. The others read when they are woken.
func (q *Queue) readUntilFound(ctx context.Context, limit time.Duration, read func() (driver.ReadResult, error)) ([]driver.Message, error) {
	// Join before the first read, so that a Send just after that read still wakes this caller.
	w := q.waiting.Join(q.Name)
	found := false
	defer func() { q.waiting.Leave(w, found) }()
	deadline := time.Now().Add(limit)
	for {
		res, err := read()
		st := q.states.of(q.Name)
		if found = len(res.Messages) > 0; found {
			st.flow.noteFound(len(res.Messages))
		}
		if found || err != nil || !time.Now().Before(deadline) {
			return res.Messages, err
		}
		if q.canWatch() {
			q.watch(ctx, w.List)
		}
		interval := PollInterval
		if res.PollID != 0 && res.PollID == w.List.PollID.Load() {
			// The jitter spreads the reads of consumers that started together.
			interval = fallbackInterval/2 + rand.N(fallbackInterval)
		}
		if after, flowing := st.flow.nextLook(); flowing {
			interval = after
		}
		if free := st.limiter.closedFor(); free > 0 {
			interval = min(interval, free)
		}
		if again, err := q.sleep(ctx, w, deadline, interval); !again {
			return nil, err
		}
	}
}

// sleep blocks until the waiter should read again, or its wait is over. The first waiter
// does the queue's upkeep meanwhile.
func (q *Queue) sleep(ctx context.Context, w *waitlist.Waiter, deadline time.Time, interval time.Duration) (again bool, _ error) {
	began := time.Now()
	for {
		pause := time.Until(deadline)
		polls, upkeepFirst := q.waiting.IsFirst(w), false
		if polls {
			pause = min(pause, interval-time.Since(began))
			if due := q.untilUpkeep(); due < pause {
				pause, upkeepFirst = due, true
			}
		}
		select {
		case <-w.Woken:
			return true, nil
		case <-w.Promoted:
		case <-time.After(pause):
			if !upkeepFirst {
				return polls, nil
			}
			q.keepUpOnce(ctx)
		case <-ctx.Done():
			return false, ctx.Err()
		case <-q.closing:
			return false, ErrClosed
		}
	}
}

// watch asks the driver for the queue's wake-ups, unless another waiter has asked already.
func (q *Queue) watch(ctx context.Context, l *waitlist.List) {
	if !l.Watched.CompareAndSwap(false, true) {
		return
	}
	res, err := q.driver.Watch(ctx, driver.WatchRequest{
		Queue:   q.Name,
		Wake:    func() { q.waiting.Wake(q.Name, 1) },
		Waiting: func() bool { return q.waiting.HasWaiters(l) },
	})
	if err != nil {
		// Polling finds every message without a watch. The next empty read asks again.
		if ctx.Err() == nil && !l.WatchFailed.Swap(true) {
			q.Logger().WarnContext(ctx, "oneq: cannot watch a queue, and polls it meanwhile", "queue", q.Name, "error", err)
		}
		l.Watched.Store(false)
		return
	}
	l.PollID.Store(res.PollID)
	q.waiting.KeepWatch(l, res.Stop)
}
