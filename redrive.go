package queue

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// RedriveOptions choose dead letters. The zero value is all of the queue's own.
type RedriveOptions struct {
	// DeadLetter names the dead-letter queue. Empty means [DeadLetterName].
	DeadLetter string
	// IDs, if there are any, are the only messages to bring back, by their IDs
	// in the dead-letter queue.
	IDs []int64
	// Progress, if set, is called with the count so far.
	Progress func(moved int64)
}

// Redrive brings dead letters back into the queue as new messages, with no read
// count or failure record, and returns how many. It leaves those that came from
// other queues and those that a reader holds. An ID that names no such message
// is an [ErrInvalid], and then none is moved.
func (q *Queue) Redrive(ctx context.Context, opts RedriveOptions) (int64, error) {
	dead, err := q.deadLetters(opts.DeadLetter)
	if err != nil {
		return 0, fmt.Errorf("redrive: %w", err)
	}
	if _, err := q.peek(ctx, PeekOptions{Max: 1}); err != nil {
		return 0, err
	}
	backlog, err := dead.Metrics(ctx)
	if errors.Is(err, ErrNoQueue) && opts.DeadLetter == "" && len(opts.IDs) == 0 {
		return 0, nil // The first dead letter creates the queue, so there has been none.
	}
	if err != nil {
		return 0, err
	}
	pages := dead.pages(ctx)
	if len(opts.IDs) > 0 {
		pages = q.chosen(ctx, dead, opts.IDs)
	}
	var moved, seen int64
	for page, err := range pages {
		if err != nil {
			return moved, err
		}
		var p parcel
		for _, m := range page {
			// Those past the first count have failed again since: taking them would never end.
			if seen++; seen <= backlog.Length && q.mayRedrive(m) {
				p.add(m.lease, resent(m.Message, nil))
			}
		}
		var n int64
		err = q.whileLocked(ctx, func(bool) (err error) {
			n, err = dead.transfer(ctx, q, &p)
			return err
		})
		if moved += n; opts.Progress != nil {
			opts.Progress(moved)
		}
		if err != nil || seen >= backlog.Length {
			return moved, err
		}
	}
	return moved, nil
}

func (q *Queue) mayRedrive(m resting) bool {
	return !m.inFlight() && (m.Failure == nil || m.Failure.Queue == q.name)
}

// chosen yields the dead letters with these IDs, once it has found them all. It
// fetches each twice rather than hold them all in memory.
func (q *Queue) chosen(ctx context.Context, dead *Queue, ids []int64) iter.Seq2[[]resting, error] {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	return func(yield func([]resting, error) bool) {
		for _, id := range ids {
			if _, err := q.deadLetter(ctx, dead, id); err != nil {
				yield(nil, err)
				return
			}
		}
		for _, id := range ids {
			m, err := q.deadLetter(ctx, dead, id)
			if !yield([]resting{m}, err) {
				return
			}
		}
	}
}

func (q *Queue) deadLetter(ctx context.Context, dead *Queue, id int64) (resting, error) {
	res, err := dead.peek(ctx, PeekOptions{After: max(id, 1) - 1, Max: 1})
	if err != nil {
		return resting{}, err
	}
	if len(res.Messages) == 0 || res.Messages[0].ID != id {
		return resting{}, fmt.Errorf("redrive: %w: queue %q has no message %d", ErrInvalid, dead.name, id)
	}
	m := restingOf(res.Messages[0], res.Now)
	if !q.mayRedrive(m) {
		return resting{}, fmt.Errorf("redrive: %w: message %d of queue %q is in flight, or did not come from %q", ErrInvalid, id, dead.name, q.name)
	}
	return m, nil
}
