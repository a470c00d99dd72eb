package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// claim is one Read of the store, under the queue's settings.
func (q *Queue) claim(ctx context.Context, visibility time.Duration, most int) (res driver.ReadResult, err error) {
	st := q.states.of(q.Name)
	v := q.currentView(ctx, st)
	if err := ctx.Err(); err != nil {
		return res, err // The lookup may have been cut short, and the queue may be paused.
	}
	q.keepUp(ctx, st, v)
	if st.sawPause.Load() != v.Paused && st.sawPause.Swap(v.Paused) != v.Paused {
		q.Logger().InfoContext(ctx, map[bool]string{true: "oneq: the queue is paused, so Reads return nothing", false: "oneq: the queue is resumed"}[v.Paused], "queue", q.Name)
	}
	req := driver.ReadRequest{Queue: q.Name, Max: most, Visibility: visibility, Tx: q.tx}
	switch {
	case v.Paused:
		return res, nil
	case v.Rate.Count > 0:
		return q.readWithinRate(ctx, st, v, req)
	}
	if res, err = q.readUnexpired(ctx, st, v, req); err == nil && v == &defaultView && q.HasRecords() {
		// The store answers Reads but not lookups. Do not repeat the lookup for each Read.
		st.view.CompareAndSwap(nil, &view{at: time.Now()})
	}
	return res, err
}

func (q *Queue) callRead(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	res, err := q.driver.Read(ctx, req)
	if err == nil && len(res.Messages) > req.Max {
		err = wrongCount(len(res.Messages), req.Max)
	}
	if err != nil {
		return driver.ReadResult{}, err
	}
	return res, nil
}

// afterClaim returns the handle and the context for settling messages that were claimed and
// that no caller gets. That is better finished than interrupted.
func (q *Queue) afterClaim(ctx context.Context) (*Queue, context.Context, context.CancelFunc) {
	ctx, cancel := WithGrace(ctx)
	return q.Unbatched(), ctx, cancel
}

// settleClaimed is settleAll for messages that a Read has claimed and does not return. A caller's
// transaction that lost the race for one of them may keep its row locked, and the Read must not wait
// for that transaction. So a message that stays locked is left to its lease, and counts as not held.
func (q *Queue) settleClaimed(ctx context.Context, key settleKey, leases []driver.Lease) ([]bool, error) {
	// Other calls lock a row only until their own commit, and are worth waiting for.
	const longestWait = 500 * time.Millisecond
	return inRounds(key.Action, leases, func(round []driver.Lease) ([]bool, error) {
		began, rest := time.Now(), slices.Clone(round)
		var outcomes []bool
		err := q.WhileLocked(ctx, func(wasLocked bool) (err error) {
			if len(rest) == 0 {
				return nil
			}
			key.WasLocked = wasLocked
			outcomes, err = q.submitSettle(ctx, key, rest)
			if locked, ok := errors.AsType[*driver.LockedError](err); ok && time.Since(began) >= longestWait {
				rest = slices.DeleteFunc(rest, func(l driver.Lease) bool { return slices.Contains(locked.IDs, l.ID) })
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		held := make([]bool, len(round))
		for i, l := range round {
			if len(rest) > 0 && rest[0] == l {
				held[i], rest, outcomes = outcomes[0], rest[1:], outcomes[1:]
			}
		}
		return held, nil
	})
}
