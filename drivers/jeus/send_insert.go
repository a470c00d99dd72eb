package jeus

import (
	"context"
	"slices"
)

const (
	insertIntoBodies     = `INSERT INTO {mesge} (mg_type, mg_status, dt_id, dt_lvid, mg_header_length, mg_header_object, mg_length, mg_object) `
	insertIntoDeliveries = `INSERT INTO {dmsg} (dm_status, dm_priority, dm_size, dm_enqueued_at, dm_visible_at, dm_archived_at, mg_id, ds_id, dt_id, dt_lvid) `
)

// insert stores the messages of a Send or Publish: one body row for each body that any
// target receives, and one delivery row for each pair of target and body. It returns
// the delivery IDs in order. Each dialect has its own fastest way to insert many rows.
func (s *session) insert(ctx context.Context, to destination, bodies []body, targets []target) (ids []int64, err error) {
	refCounts := make([]int64, len(bodies))
	for _, t := range targets {
		for _, i := range t.bodies {
			refCounts[i]++
		}
	}
	if !slices.ContainsFunc(refCounts, func(n int64) bool { return n > 0 }) {
		return nil, nil
	}
	to.now, to.binarySafe = targets[0].queue.now, targets[0].queue.binarySafe
	write := s.insertRanges
	if s.WritableCTEs {
		write = s.insertArrays
	} else if s.InlineValues {
		write = s.insertValues
	}
	err = s.withSavepoint(ctx, func() (err error) {
		ids, err = write(ctx, to, bodies, refCounts, targets)
		return err
	})
	return ids, err
}

// referencedBodies returns the indexes of the bodies that at least one target receives.
func referencedBodies(refCounts []int64) []int {
	held := make([]int, 0, len(refCounts))
	for i, n := range refCounts {
		if n > 0 {
			held = append(held, i)
		}
	}
	return held
}

func notNull(blob []byte) []byte {
	if blob == nil {
		return []byte{}
	}
	return blob
}
