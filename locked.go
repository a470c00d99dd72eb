package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

// A call that meets another transaction's lock is tried again after a pause
// between these. It holds no connection and no place in a batch meanwhile.
const minLockPause, maxLockPause = 10 * time.Millisecond, 500 * time.Millisecond

func isLocked(err error) bool {
	_, locked := errors.AsType[*driver.LockedError](err)
	return locked
}

// whileLocked repeats try for as long as it fails with a [*driver.LockedError].
func whileLocked[T any](ctx context.Context, try func(wasLocked bool) (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		res, err := try(failures > 0)
		if !isLocked(err) || wait.For(ctx, backoff.After(failures+1, minLockPause, maxLockPause)) != nil {
			return res, err
		}
	}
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
