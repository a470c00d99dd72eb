package engine

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
)

// Action is a way to settle a leased message. Its text names the operation in errors.
type Action string

// The actions, one for each of the driver's settling methods.
const (
	Delete        Action = "delete"
	Archive       Action = "archive"
	SetVisibility Action = "set visibility"
	Unread        Action = "release"
)

// Settlement says what to do with leased messages.
type Settlement struct {
	Action Action
	// Visibility is how long SetVisibility or Unread hides the messages. It is valid, and in
	// whole milliseconds.
	Visibility time.Duration
	// Note is written by SetVisibility or Unread if HasNote is set and the store can keep it.
	Note    string
	HasNote bool
	// Peeked and HoldGroup are those of the driver's requests.
	Peeked, HoldGroup bool
	// WasLocked marks the retry of a call that met a lock. Retries have batches of
	// their own, so that they never delay a first try.
	WasLocked bool
}

// settleKey holds what settling calls must agree on to share a batch.
type settleKey struct {
	queue string
	Settlement
}

type settleCall = batch.Call[[]driver.Lease, []bool]

// Settle reports for each lease whether it held. It waits for messages that are locked.
func (q *Queue) Settle(ctx context.Context, how Settlement, leases []driver.Lease) ([]bool, error) {
	return Call(ctx, q, string(how.Action), func() ([]bool, error) {
		return q.settleAll(ctx, settleKey{q.Name, how}, leases)
	})
}

// TrySettle settles one message, and does not wait for a lock. It fails with
// ErrStaleReceipt if the lease no longer holds, and may fail with a [*driver.LockedError].
func (q *Queue) TrySettle(ctx context.Context, how Settlement, lease driver.Lease) error {
	_, err := Call(ctx, q, string(how.Action), func() ([]bool, error) {
		held, err := q.submitSettle(ctx, settleKey{q.Name, how}, []driver.Lease{lease})
		if err == nil && !held[0] {
			err = ErrStaleReceipt
		}
		return held, err
	})
	return err
}

func (s Session) settleAll(ctx context.Context, key settleKey, leases []driver.Lease) ([]bool, error) {
	return inRounds(key.Action, leases, func(round []driver.Lease) (held []bool, err error) {
		err = s.WhileLocked(ctx, func(wasLocked bool) (err error) {
			key.WasLocked = wasLocked
			held, err = s.submitSettle(ctx, key, round)
			return err
		})
		return held, err
	})
}

// submitSettle makes one try, alone or in a batch. The leases have distinct IDs.
func (s Session) submitSettle(ctx context.Context, key settleKey, leases []driver.Lease) ([]bool, error) {
	if s.skipsBatching() {
		return s.apply(ctx, key, leases, s.tx)
	}
	return s.settles.Do(ctx, key, leases, batch.Size{Len: len(leases)})
}

// runSettles settles the leases of several callers in one commit, or in more if
// one caller would otherwise fail or delay the others.
func (e *Engine) runSettles(ctx context.Context, key settleKey, calls []*settleCall) {
	leases := allItems(calls)
	if len(calls) == 1 || !repeatsID(leases) {
		held, err := e.apply(ctx, key, leases, nil)
		if free := withoutLocked(calls, err); len(free) < len(calls) {
			if len(free) > 0 {
				e.runSettles(ctx, key, free)
			}
			return
		}
		if len(calls) == 1 || !IsRefusal(err) {
			for _, c := range calls {
				if c.Err = err; err == nil {
					c.Out = take(&held, len(c.In))
				}
			}
			return
		}
	}
	// Two callers name the same message, or the store refused one of them. Halve
	// the batch until they are apart.
	e.runSettles(ctx, key, calls[:len(calls)/2])
	e.runSettles(ctx, key, calls[len(calls)/2:])
}

// inRounds settles leases that may name a message more than once. A driver must not get
// an ID twice in one request, so each repeat goes in a later round.
func inRounds(action Action, leases []driver.Lease, apply func([]driver.Lease) ([]bool, error)) ([]bool, error) {
	if len(leases) == 0 {
		return nil, nil
	}
	if !repeatsID(leases) {
		return apply(leases)
	}
	first := map[driver.Lease]int{}
	depth := map[int64]int{}
	var rounds [][]driver.Lease
	for i, l := range leases {
		if _, repeat := first[l]; repeat {
			continue
		}
		first[l] = i
		if depth[l.ID] == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[depth[l.ID]] = append(rounds[depth[l.ID]], l)
		depth[l.ID]++
	}
	held := make([]bool, len(leases))
	for _, round := range rounds {
		outcomes, err := apply(round)
		if err != nil {
			return nil, err
		}
		for i, l := range round {
			held[first[l]] = outcomes[i]
		}
	}
	// A lease that is given twice is stale the second time, except for SetVisibility, which keeps it.
	if action == SetVisibility {
		for i, l := range leases {
			held[i] = held[first[l]]
		}
	}
	return held, nil
}

func repeatsID(leases []driver.Lease) bool {
	if rising(leases) {
		return false
	}
	seen := make(map[int64]struct{}, len(leases))
	for _, l := range leases {
		seen[l.ID] = struct{}{}
	}
	return len(seen) < len(leases)
}

// rising reports whether the IDs ascend. Those of most Reads do, which saves repeatsID its map.
func rising(leases []driver.Lease) bool {
	for i := 1; i < len(leases); i++ {
		if leases[i].ID <= leases[i-1].ID {
			return false
		}
	}
	return true
}

// apply calls the driver's method for the action.
func (e *Engine) apply(ctx context.Context, key settleKey, leases []driver.Lease, tx driver.Tx) ([]bool, error) {
	how := e.withinFeatures(key.Settlement)
	res, err := e.callSettling(ctx, key.queue, how, leases, tx)
	if how.HasNote && errors.Is(err, driver.ErrNeedsMigration) {
		// A retry's delay matters more than its last error.
		e.warnSometimes(ctx, key.queue, "oneq: cannot store messages' last errors", err)
		how.HasNote = false
		res, err = e.callSettling(ctx, key.queue, how, leases, tx)
	}
	if err != nil {
		return nil, err
	}
	if len(res.Held) != len(leases) {
		return nil, wrongCount(len(res.Held), len(leases))
	}
	switch {
	case how.Action == Delete || how.Action == Archive:
		e.wakeForPromotion(key.queue)
	case how.Visibility == 0:
		e.waiting.Wake(key.queue, len(leases))
	}
	return res.Held, nil
}

func (e *Engine) callSettling(ctx context.Context, queue string, how Settlement, leases []driver.Lease, tx driver.Tx) (driver.SettleResult, error) {
	req := driver.SettleRequest{Queue: queue, Leases: leases, Tx: tx, NoWait: e.noWait() && tx == nil, HoldGroup: how.HoldGroup}
	if how.HasNote {
		req.Note = &driver.Note{Text: how.Note}
	}
	switch how.Action {
	case Delete:
		return e.driver.Delete(ctx, req)
	case Archive:
		return e.driver.Archive(ctx, req)
	case Unread:
		req.Delay = how.Visibility
		return e.driver.Unread(ctx, req)
	default:
		return e.driver.SetVisibility(ctx, driver.SetVisibilityRequest{
			Queue: queue, Leases: leases, Visibility: how.Visibility, Tx: tx, NoWait: req.NoWait, Note: req.Note, Peeked: how.Peeked,
		})
	}
}

// wakeForPromotion wakes a waiting Read after messages have left a queue that has groups,
// since a follower may have become visible.
func (e *Engine) wakeForPromotion(queue string) {
	if !e.waiting.Any() {
		return
	}
	if st := e.states.find(queue); st != nil && st.sawGroup.Load() {
		e.waiting.Wake(queue, 1)
	}
}
