package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

// pollInterval bounds how late a waiting Read sees a message that nothing announced.
const pollInterval = 250 * time.Millisecond

// await is a Read that waits. The Reads waiting on a queue stand in one line,
// and only the first polls the store. One that finds messages wakes the next
// two, so a burst soon reaches all and a trickle costs few empty reads.
func (q *Queue) await(ctx context.Context, opts ReadOptions) ([]Message, error) {
	// Joining before the first try means that no send can slip between the two.
	w := q.rooms.join(q.name)
	found := false
	defer func() { q.rooms.leave(w, found) }()
	deadline := time.Now().Add(opts.Wait)
	for {
		msgs, err := q.read(ctx, opts)
		if found = len(msgs) > 0; found || err != nil || !time.Now().Before(deadline) {
			return msgs, err
		}
		if q.features.Watch {
			q.watch(ctx, w.room)
		}
		if again, err := q.rest(ctx, w, deadline); !again {
			return nil, err
		}
	}
}

// rest blocks until there is reason to read again, or the wait is over.
func (e *engine) rest(ctx context.Context, w *waiter, deadline time.Time) (again bool, _ error) {
	rested := time.Now()
	for {
		pause := time.Until(deadline)
		polls := e.rooms.isFirst(w)
		if polls {
			pause = min(pause, pollInterval-time.Since(rested))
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
	res, err := e.driver.Watch(ctx, driver.WatchRequest{Queue: r.queue, Wake: func() { e.rooms.wake(r.queue, 1) }})
	if err != nil {
		// Polling is correct by itself, and the next empty read asks again.
		r.watched.Store(false)
		return
	}
	e.rooms.mu.Lock()
	defer e.rooms.mu.Unlock()
	r.stopWatch = res.Stop
}
