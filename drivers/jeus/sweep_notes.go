package jeus

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// A process of an earlier release deletes a message without its note. So a client that
// writes notes also checks some of the stored ones from time to time.
const (
	noteSweepInterval = time.Minute
	// noteSweepPages is how many pages of sweepBatch notes one sweep checks.
	noteSweepPages = 5
)

type noteSweep struct {
	// requested is the Unix time, in seconds, at which due was last set.
	requested atomic.Int64
	due       atomic.Bool
	// below is the mg_id at which the last sweep stopped. Sweeps never overlap.
	below int64
}

func (s *store) sweepNotesSoon() {
	if time.Since(time.Unix(s.noteSweep.requested.Load(), 0)) >= noteSweepInterval {
		s.noteSweep.requested.Store(time.Now().Unix())
		s.noteSweep.due.Store(true)
		s.sweeper.Kick()
	}
}

// sweepNotes deletes the notes whose messages are gone, if such a sweep is due.
func (s *store) sweepNotes(ctx context.Context) error {
	if !s.noteSweep.due.Swap(false) {
		return nil
	}
	for range noteSweepPages {
		var page, orphans []int64
		err := s.readOnlyIndexed(ctx, func(s *session) (err error) {
			page, orphans, err = s.findOrphanedNotes(ctx, s.noteSweep.below)
			return err
		})
		if err == nil && len(orphans) > 0 {
			err = s.write(ctx, writeOptions{}, func(s *session, _ destinations) error {
				return s.execAll(ctx, s.forIDs(orphans, `DELETE FROM {mesge} {primary index} WHERE mg_id IN ?`)...)
			})
		}
		if err != nil {
			return fmt.Errorf("sweep the notes of deleted messages: %w", err)
		}
		if len(page) < sweepBatch {
			s.noteSweep.below = 0
			break
		}
		s.noteSweep.below = page[len(page)-1]
	}
	return nil
}

// findOrphanedNotes returns the mg_id of the next notes, oldest message first, and those of
// them whose message is gone.
func (s *session) findOrphanedNotes(ctx context.Context, below int64) (page, orphans []int64, err error) {
	page, err = queryColumn[int64](ctx, s, stmt(`SELECT mg_id FROM {mesge} {primary index} WHERE mg_id < ? ORDER BY mg_id DESC LIMIT ?`, below, sweepBatch))
	if err != nil {
		return nil, nil, err
	}
	ids := make([]int64, len(page))
	for i, id := range page {
		ids[i] = -id
	}
	rows, err := s.deliveriesByID(ctx, ids, "")
	live := idsOf(rows)
	return page, slices.DeleteFunc(slices.Clone(page), func(id int64) bool {
		_, found := slices.BinarySearch(live, -id)
		return found
	}), err
}
