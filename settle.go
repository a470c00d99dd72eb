package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
)

// verb is a way to settle a delivery.
type verb string

const (
	verbDelete        verb = "delete"
	verbArchive       verb = "archive"
	verbSetVisibility verb = "set visibility"
	verbUnread        verb = "release"
)

// settleKey holds what settling calls must agree on to share a batch.
type settleKey struct {
	queue      string
	verb       verb
	visibility time.Duration
	// wasLocked marks the retries of calls that met a lock. They have batches of
	// their own, so that they never delay a first try.
	wasLocked bool
}

type settleCall = batch.Call[[]driver.Lease, []bool]

func (q *Queue) settle(ctx context.Context, v verb, visibility time.Duration, receipts []Receipt) error {
	_, err := call(ctx, q, string(v), func() ([]bool, error) {
		visibility, err := checkDuration("visibility", visibility)
		if err != nil {
			return nil, err
		}
		leases, err := q.leasesOf(receipts)
		if err != nil {
			return nil, err
		}
		held, err := q.settleLeases(ctx, settleKey{queue: q.name, verb: v, visibility: visibility}, leases)
		if err != nil {
			return nil, err
		}
		if q.inTx {
			noteSettledInTx(ctx, receipts, held)
		}
		return held, staleAmong(receipts, held)
	})
	return err
}

// trySettle is settle for one receipt, with no wait for a lock: it may fail with a
// [*driver.LockedError].
func (q *Queue) trySettle(ctx context.Context, key settleKey, r Receipt) error {
	_, err := call(ctx, q, string(key.verb), func() ([]bool, error) {
		held, err := q.submitSettle(ctx, key, []driver.Lease{q.leaseOf(r)})
		if err != nil {
			return nil, err
		}
		return held, staleAmong([]Receipt{r}, held)
	})
	return err
}

func (q *Queue) leasesOf(receipts []Receipt) ([]driver.Lease, error) {
	if err := checkCount("the number of receipts", len(receipts)); err != nil {
		return nil, err
	}
	leases := make([]driver.Lease, len(receipts))
	for i, r := range receipts {
		if r == (Receipt{}) {
			return nil, fmt.Errorf("%w: the receipt at index %d is empty: only Read gives receipts", ErrInvalid, i)
		}
		leases[i] = q.leaseOf(r)
	}
	return leases, nil
}

func staleAmong(receipts []Receipt, held []bool) error {
	var stale []Receipt
	for i, ok := range held {
		if !ok {
			stale = append(stale, receipts[i])
		}
	}
	if stale != nil {
		return &StaleError{Receipts: stale}
	}
	return nil
}

// settleLeases reports for each lease whether it held. It waits for locked messages.
func (s session) settleLeases(ctx context.Context, key settleKey, leases []driver.Lease) ([]bool, error) {
	return inRounds(key.verb, leases, func(round []driver.Lease) (held []bool, err error) {
		err = s.whileLocked(ctx, func(wasLocked bool) (err error) {
			key.wasLocked = wasLocked
			held, err = s.submitSettle(ctx, key, round)
			return err
		})
		return held, err
	})
}

// submitSettle makes one try, alone or in a batch. The leases have distinct IDs.
func (s session) submitSettle(ctx context.Context, key settleKey, leases []driver.Lease) ([]bool, error) {
	if s.direct() {
		return s.apply(ctx, key, leases, s.tx)
	}
	return s.settles.Do(ctx, key, leases, batch.Size{Len: len(leases)})
}

// runSettles settles the leases of several callers in one commit, or in more if
// one caller would otherwise fail or delay the others.
func (e *engine) runSettles(ctx context.Context, key settleKey, calls []*settleCall) {
	leases := joined(calls)
	if len(calls) == 1 || !repeatsID(leases) {
		held, err := e.apply(ctx, key, leases, nil)
		if free := withoutLocked(calls, err); len(free) < len(calls) {
			if len(free) > 0 {
				e.runSettles(ctx, key, free)
			}
			return
		}
		if len(calls) == 1 || !refused(err) {
			shareOut(calls, held, err)
			return
		}
	}
	// Two callers name the same message, or the store refused one of them. Halve
	// the batch until they are apart.
	e.runSettles(ctx, key, calls[:len(calls)/2])
	e.runSettles(ctx, key, calls[len(calls)/2:])
}

// inRounds gives the outcomes that the leases would have one after another.
// A driver never sees an ID twice in a request, so repeats wait for a later round.
func inRounds(v verb, leases []driver.Lease, apply func([]driver.Lease) ([]bool, error)) ([]bool, error) {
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
	// The same lease again is stale, unless its first use left it standing.
	if v == verbSetVisibility {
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

// rising is true of the receipts of most Reads, and spares them a map.
func rising(leases []driver.Lease) bool {
	for i := 1; i < len(leases); i++ {
		if leases[i].ID <= leases[i-1].ID {
			return false
		}
	}
	return true
}

func (e *engine) apply(ctx context.Context, key settleKey, leases []driver.Lease, tx Tx) ([]bool, error) {
	var res driver.SettleResult
	var err error
	req := driver.SettleRequest{Queue: key.queue, Leases: leases, Tx: tx, NoWait: e.features.NoWait && tx == nil}
	switch key.verb {
	case verbDelete:
		res, err = e.driver.Delete(ctx, req)
	case verbArchive:
		res, err = e.driver.Archive(ctx, req)
	case verbUnread:
		res, err = e.driver.Unread(ctx, req)
	case verbSetVisibility:
		res, err = e.driver.SetVisibility(ctx, driver.SetVisibilityRequest{
			Queue: key.queue, Leases: leases, Visibility: key.visibility, Tx: tx, NoWait: req.NoWait,
		})
	}
	if err != nil {
		return nil, err
	}
	if len(res.Held) != len(leases) {
		return nil, miscount(len(res.Held), len(leases))
	}
	if key.verb == verbUnread || key.verb == verbSetVisibility && key.visibility == 0 {
		e.rooms.wake(key.queue, len(leases))
	}
	return res.Held, nil
}
