package sidetable

import (
	"context"
	"slices"
)

// advance promotes followers in locked groups that have too few heads, and deletes the rows of
// empty groups. With checkHeads, it first looks whether another program has deleted a head.
//
// It usually takes one pass. A pass that finds members whose messages are gone removes them, and
// the next pass looks further ahead. What is left after the last pass is left to a pending row.
func (tx *Tx) advance(ctx context.Context, names []string, checkHeads bool) error {
	if len(names) == 0 {
		return nil
	}
	concurrency, err := tx.concurrency(ctx)
	if err != nil {
		return err
	}
	return tx.advanceFrom(ctx, names, nil, concurrency, checkHeads)
}

// advanceFrom is advance with the fronts for its first pass, which may be nil.
func (tx *Tx) advanceFrom(ctx context.Context, names []string, fronts map[string][]member, concurrency int, checkHeads bool) (err error) {
	const passes, mostRows = 6, 4096
	var later []string
	for pass, ahead := 0, 0; err == nil && len(names) > 0 && pass < passes; pass++ {
		if pass > 0 || fronts == nil {
			if fronts, err = tx.fronts(ctx, names, concurrency+ahead); err != nil {
				return err
			}
		}
		var blocked []string
		names, blocked, err = tx.advanceOnce(ctx, names, fronts, concurrency, checkHeads)
		later = append(later, blocked...)
		ahead = min(8*ahead+8, mostRows/max(1, len(names)))
	}
	if err != nil {
		return err
	}
	return tx.addPending(ctx, rowsNamed(append(later, names...)))
}

// advanceOnce is one pass of advance. It returns the groups that need another pass, and those
// whose next follower another transaction has locked.
func (tx *Tx) advanceOnce(ctx context.Context, names []string, fronts map[string][]member, concurrency int, checkHeads bool) (again, blocked []string, err error) {
	// The followers among a group's first members, up to the concurrency, are the ones to promote.
	var due, suspects []int64
	for _, front := range fronts {
		for i, m := range front {
			if m.follower && i < concurrency {
				due = append(due, m.id)
			} else if m.follower || checkHeads && m.heldUntil == 0 {
				suspects = append(suspects, m.id)
			}
		}
	}
	locked, err := tx.inspect(ctx, due, SkipLocked)
	if err != nil {
		return nil, nil, err
	}
	suspects = append(suspects, slices.DeleteFunc(due, func(id int64) bool { return locked[id].ID != 0 })...)
	queued, err := tx.inspect(ctx, suspects, NoLock)
	if err != nil {
		return nil, nil, err
	}
	missing := make(map[int64]bool, len(suspects))
	for _, id := range suspects {
		missing[id] = queued[id].ID == 0
	}
	var (
		promoted, dead []int64
		empty          []string
	)
	for _, name := range names {
		front, deadBefore, waiting := fronts[name], len(dead), false
		for i, m := range front {
			switch {
			case missing[m.id] || m.holdEnded():
				dead = append(dead, m.id)
			case !m.follower || i >= concurrency:
			case waiting || locked[m.id].ID == 0:
				// No follower may pass the one that is locked.
				waiting = true
			default:
				promoted = append(promoted, m.id)
			}
		}
		switch {
		case len(front) == 0:
			empty = append(empty, name)
		case len(dead) > deadBefore:
			again = append(again, name)
		case waiting:
			blocked = append(blocked, name)
		}
	}
	// A caller's transaction may have deleted a head with a hold since the members were read.
	err = tx.deleteMembers(ctx, dead, ` AND held_until <= `+tx.Tables.now())
	if err == nil && len(promoted) > 0 {
		if err = tx.Messages.Promote(ctx, sorted(promoted)); err == nil {
			err = tx.updateMembers(ctx, promoted, "follower", 0)
		}
	}
	if err == nil {
		err = tx.session().deleteNamed(ctx, groupTable, "created_at", tx.QueueID, empty)
	}
	return again, blocked, err
}

// repairGroups looks at the next page of the queue's groups without locking them, and advances
// those that have too few heads. It returns how many groups it saw and repaired, and whether the
// page was not the last.
func (tx *Tx) repairGroups(ctx context.Context) (seen, repaired int, more bool, err error) {
	const mostGroups, mostMembers = 500, 5000
	concurrency, err := tx.concurrency(ctx)
	if err != nil {
		return 0, 0, false, err
	}
	state, limit := tx.Tables.state(tx.Queue), max(1, min(mostGroups, mostMembers/concurrency))
	cursor := state.get().groupCursor
	names, err := tx.groupsAfter(ctx, cursor.after, limit)
	if err == nil && len(names) == 0 && cursor.after != "" {
		cursor = nameCursor{}
		names, err = tx.groupsAfter(ctx, "", limit)
	}
	if seen = len(names); err == nil && seen == limit {
		more, err = cursor.advance(ctx, tx, groupTable, names[limit-1])
	} else {
		cursor = nameCursor{}
	}
	if err != nil {
		return 0, 0, false, err
	}
	state.update(func(m *queueMemory) { m.groupCursor = cursor })
	fronts, err := tx.fronts(ctx, names, concurrency)
	if err != nil {
		return 0, 0, false, err
	}
	var ids []int64
	for _, front := range fronts {
		for _, m := range front {
			ids = append(ids, m.id)
		}
	}
	queued, err := tx.inspect(ctx, ids, NoLock)
	if err != nil {
		return 0, 0, false, err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return len(fronts[name]) > 0 && !slices.ContainsFunc(fronts[name], func(m member) bool {
			return m.needsAdvance() || m.heldUntil == 0 && queued[m.id].ID == 0
		})
	})
	if err = tx.lockGroups(ctx, names); err == nil {
		err = tx.advance(ctx, names, true)
	}
	return seen, len(names), more, err
}
