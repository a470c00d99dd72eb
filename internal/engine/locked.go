package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

// A call that meets another transaction's lock is tried again after a pause
// between these. It holds no connection and no place in a batch meanwhile.
const (
	MinLockPause = 10 * time.Millisecond
	MaxLockPause = 500 * time.Millisecond
)

// WhileLocked repeats try for as long as it fails with a [*driver.LockedError], up to
// the store's own limit on a wait for a lock.
func (e *Engine) WhileLocked(ctx context.Context, try func(wasLocked bool) error) error {
	err := try(false)
	if !IsLocked(err) {
		return err
	}
	began := time.Now()
	for failures := 1; IsLocked(err); failures++ {
		if limit := e.lockTimeout(); limit > 0 && time.Since(began) >= limit {
			return fmt.Errorf("%w, for longer than the %v that the store's settings allow a wait", err, limit)
		}
		if wait.For(ctx, backoff.After(failures, MinLockPause, MaxLockPause)) != nil {
			return WithContextError(ctx, err)
		}
		err = try(true)
	}
	return err
}

// withoutLocked fails the calls that name a message which err reports as locked,
// and returns the other calls.
func withoutLocked(calls []*settleCall, err error) []*settleCall {
	locked, ok := errors.AsType[*driver.LockedError](err)
	if !ok {
		return calls
	}
	ids := slices.Sorted(slices.Values(locked.IDs))
	var free []*settleCall
	for _, c := range calls {
		i := slices.IndexFunc(c.In, func(l driver.Lease) bool {
			_, found := slices.BinarySearch(ids, l.ID)
			return found
		})
		if i < 0 {
			free = append(free, c)
		} else {
			c.Err = &driver.LockedError{IDs: []int64{c.In[i].ID}}
		}
	}
	return free
}
