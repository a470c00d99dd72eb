package deadletter

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// RedriveOptions are those of package queue.
type RedriveOptions struct {
	DeadLetter string
	IDs        []int64
	Progress   func(moved int64)
}

// Redrive moves dead letters back to q as new messages, and returns how many.
func Redrive(ctx context.Context, q *engine.Queue, opts RedriveOptions) (int64, error) {
	dead, err := QueueOf(q, opts.DeadLetter)
	if err != nil {
		return 0, fmt.Errorf("redrive: %w", err)
	}
	// This fails if q does not exist.
	if _, err := q.Peek(ctx, driver.PeekRequest{Max: 1}); err != nil {
		return 0, err
	}
	// With IDs the queue is not counted, so that the cost does not grow with its length.
	pages, remaining := pagesByID(ctx, q, dead, opts.IDs), int64(len(opts.IDs))
	if len(opts.IDs) == 0 {
		backlog, err := dead.Metrics(ctx)
		if errors.Is(err, driver.ErrNoQueue) && opts.DeadLetter == "" {
			return 0, nil // The first dead letter creates the queue, so there has been none.
		}
		if err != nil {
			return 0, err
		}
		// Stop after as many messages as the queue held at the start. Later ones may be
		// redriven messages that failed again, and we would loop for ever.
		pages, remaining = dead.Pages(ctx), backlog.Visible+backlog.Delayed+backlog.InFlight
	}
	var moved int64
	for page, err := range pages {
		if err != nil {
			return moved, err
		}
		var b engine.MoveBatch
		for _, m := range page {
			if remaining--; remaining >= 0 && mayRedrive(q, m) {
				b.Add(m.Lease, revived(q, &m))
			}
		}
		var n int64
		err = q.WhileLocked(ctx, func(bool) (err error) {
			n, err = dead.Move(ctx, q, &b)
			return err
		})
		if moved += n; opts.Progress != nil {
			opts.Progress(moved)
		}
		if err != nil || remaining <= 0 {
			return moved, err
		}
	}
	return moved, nil
}

func mayRedrive(q *engine.Queue, m engine.Peeked) bool {
	f := FailureIn(m.Headers)
	return !m.InFlight() && (f == nil || f.Queue == q.Name)
}

// pagesByID yields the dead letters with these IDs, in short pages, after it has checked
// that all can be redriven. It fetches each twice so as not to hold them all in memory.
func pagesByID(ctx context.Context, q, dead *engine.Queue, ids []int64) iter.Seq2[[]engine.Peeked, error] {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	return func(yield func([]engine.Peeked, error) bool) {
		for _, id := range ids {
			if _, err := find(ctx, q, dead, id); err != nil {
				yield(nil, err)
				return
			}
		}
		const pageLen, pageBytes = 100, 4 << 20
		var page []engine.Peeked
		size := 0
		for i, id := range ids {
			m, err := find(ctx, q, dead, id)
			page, size = append(page, m), size+len(m.Body)
			if err != nil || len(page) == pageLen || size >= pageBytes || i == len(ids)-1 {
				if !yield(page, err) {
					return
				}
				page, size = nil, 0
			}
		}
	}
}

func find(ctx context.Context, q, dead *engine.Queue, id int64) (engine.Peeked, error) {
	m, found, err := dead.Find(ctx, id)
	switch {
	case err != nil:
		return m, err
	case !found:
		return m, fmt.Errorf("redrive: %w: queue %q has no message %d", driver.ErrInvalid, dead.Name, id)
	case !mayRedrive(q, m):
		return m, fmt.Errorf("redrive: %w: message %d of queue %q is in flight, or did not come from %q", driver.ErrInvalid, id, dead.Name, q.Name)
	}
	return m, nil
}
