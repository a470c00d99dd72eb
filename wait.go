package queue

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
)

const (
	// pollInterval bounds how late a waiting Read sees a message that nothing announced.
	pollInterval = 250 * time.Millisecond
	// fallbackInterval is about how often a queue is read although the driver polls it.
	fallbackInterval = 10 * time.Minute
)

// await calls read until it finds messages or the time is up. The Reads waiting on
// a queue stand in one line, and only the first polls the store, unless the driver
// does. One that finds messages wakes the next two, so a burst soon reaches all and
// a trickle costs few empty reads.
func (q *Queue) await(ctx context.Context, limit time.Duration, read func() (readResult, error)) ([]Message, error) {
	// Joining before the first try means that no send can slip between the two.
	w := q.rooms.join(q.name)
	found := false
	defer func() { q.rooms.leave(w, found) }()
	deadline := time.Now().Add(limit)
	for {
		res, err := read()
		if found = len(res.msgs) > 0; found || err != nil || !time.Now().Before(deadline) {
			return res.msgs, err
		}
		if q.features.Watch {
			q.watch(ctx, w.room)
		}
		interval := pollInterval
		if res.pollID != 0 && res.pollID == w.room.pollID.Load() {
			// The jitter spreads the reads of consumers that started together.
			interval = fallbackInterval/2 + rand.N(fallbackInterval)
		}
		if again, err := q.rest(ctx, w, deadline, interval); !again {
			return nil, err
		}
	}
}

// rest blocks until there is reason to read again, or the wait is over.
func (e *engine) rest(ctx context.Context, w *waiter, deadline time.Time, interval time.Duration) (again bool, _ error) {
	rested := time.Now()
	for {
		pause := time.Until(deadline)
		polls := e.rooms.isFirst(w)
		if polls {
			pause = min(pause, interval-time.Since(rested))
		}
		select {
		case <-w.woken:
			return true, nil
		case <-w.promoted:
		case <-time.After(pause):
			return polls, nil
		case <-ctx.Done():
			return false, ctx.Err()
		case <-e.closing:
			return false, ErrClosed
		}
	}
}

// watch asks the driver for wake-ups, unless the room has asked already.
func (e *engine) watch(ctx context.Context, r *room) {
	if !r.watched.CompareAndSwap(false, true) {
		return
	}
	res, err := e.driver.Watch(ctx, driver.WatchRequest{
		Queue:   r.queue,
		Wake:    func() { e.rooms.wake(r.queue, 1) },
		Waiting: func() bool { return e.rooms.occupied(r) },
	})
	if err != nil {
		// Polling is correct by itself, and the next empty read asks again.
		if ctx.Err() == nil && !r.watchFailed.Swap(true) {
			e.logger().WarnContext(ctx, "oneq: cannot watch a queue, and polls it meanwhile", "queue", r.queue, "error", err)
		}
		r.watched.Store(false)
		return
	}
	r.pollID.Store(res.PollID)
	e.rooms.mu.Lock()
	defer e.rooms.mu.Unlock()
	r.stopWatch = res.Stop
}
