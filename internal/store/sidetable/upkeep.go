package sidetable

import (
	"context"
	"time"
)

// pageSize is how many rows one step of upkeep or cleanup looks at.
const pageSize = 1000

// upkeep is the [driver.Upkeep] of a queue.
func (t *Tables) upkeep(ctx context.Context, queue string) (time.Duration, error) {
	const (
		idle, withGroups = 5 * time.Second, 2 * time.Second
		// The pause before the next page is short only while pages turn out to need work.
		scanning, working = 500 * time.Millisecond, 10 * time.Millisecond
	)
	q, _, err := t.loadRecords(ctx, nil, queue, markerNames)
	if err != nil {
		return withGroups, err
	}
	pause := idle
	step := func(f Feature, work func(*Tx) (busy, more bool, err error)) {
		if err != nil || q.marks&f == 0 {
			return
		}
		err = t.host.Transact(ctx, TxOptions{Queue: queue}, func(tx *Tx) error {
			busy, more, err := work(tx)
			if more && busy {
				pause = working
			} else if more {
				pause = min(pause, scanning)
			}
			return err
		})
	}
	step(Groups, func(tx *Tx) (bool, bool, error) {
		more, err := tx.resolvePending(ctx)
		return true, more, err
	})
	step(Groups, func(tx *Tx) (bool, bool, error) {
		seen, repaired, more, err := tx.repairGroups(ctx)
		if seen > 0 {
			pause = min(pause, withGroups)
		}
		return repaired > seen/10, more, err
	})
	step(Keys, func(tx *Tx) (bool, bool, error) {
		removed, more, err := tx.pruneKeys(ctx, pageSize)
		return removed > pageSize/10, more, err
	})
	if state := t.state(queue); err == nil && state.get().sweptID != q.id {
		// Another program may have dropped an earlier queue of this name.
		var more bool
		if more, err = t.removeStale(ctx, queue); more {
			pause = working
		} else if err == nil {
			state.update(func(m *queueMemory) { m.sweptID = q.id })
		}
	}
	return pause, err
}
