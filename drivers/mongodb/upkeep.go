package mongodb

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/driver"
)

const (
	busyUpkeepPause = 10 * time.Millisecond
	idleUpkeepPause = 2 * time.Second
)

// upkeepState is how far this client's upkeep has come in one part.
type upkeepState struct {
	afterKey, afterGroup string
	// concurrency is the setting that the pass over the groups is for. hurried says that it has
	// changed, so that every group may need more heads.
	concurrency int
	hurried     bool
}

func (s *store) upkeep(queue string) driver.Upkeep {
	return func(ctx context.Context) (time.Duration, error) {
		ctx = withoutSession(ctx)
		q, err := s.lookUp(ctx, queue)
		if errors.Is(err, driver.ErrNoQueue) {
			return idleUpkeepPause, nil
		} else if err != nil {
			return idleUpkeepPause, err
		}
		pause := idleUpkeepPause
		for _, part := range q.Parts {
			if busy, err := s.maintain(ctx, q, part); err != nil {
				return idleUpkeepPause, err
			} else if busy {
				pause = busyUpkeepPause
			}
		}
		return pause, nil
	}
}

// maintain takes one step through a part's keys, and one through its groups.
func (s *store) maintain(ctx context.Context, q *queueDoc, part int64) (busy bool, err error) {
	stored := &s.partState(part).upkeep
	var at upkeepState
	if last := stored.Load(); last != nil {
		at = *last
	}
	if q.Keyed {
		if at.afterKey, busy, err = s.pruneKeys(ctx, q, part, at.afterKey); err != nil {
			return false, err
		}
	}
	if q.Grouped {
		concurrency, err := s.groupConcurrency(ctx, q.Name)
		if err != nil {
			return false, err
		}
		if concurrency > max(1, at.concurrency) {
			at.afterGroup, at.hurried = "", true
		}
		at.concurrency = concurrency
		var repaired bool
		if at.afterGroup, repaired, err = s.repairGroups(ctx, q, part, at.afterGroup, concurrency); err != nil {
			return false, err
		}
		at.hurried = (at.hurried || repaired) && at.afterGroup != ""
	}
	stored.Store(&at)
	return busy || at.hurried, nil
}
