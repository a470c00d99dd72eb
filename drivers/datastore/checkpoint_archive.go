package datastore

import (
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// writeArchive turns the newly archived messages into runs, and prunes. Only
// a run that straddles the cutoff is read for that.
func (c *checkpoint) writeArchive(qc *queueCheckpoint) error {
	q, prune := qc.q, c.goal.prune
	if !prune.covers(q) {
		if len(qc.archived) == 0 {
			return nil
		}
		prune = &pruning{cutoff: -1}
	}
	list := slices.Clone(qc.archived)
	runs := make([]format.Run, 0, len(qc.runs)+1)
	for i, r := range qc.runs {
		small := i == len(qc.runs)-1 && r.Count < smallRun && len(qc.archived) > 0
		switch {
		case r.Newest <= prune.cutoff:
			prune.removed += r.Count
		case r.Oldest <= prune.cutoff || small:
			old, _, err := c.e.loadRun(c.e.life, q, r)
			if err != nil && r.Oldest <= prune.cutoff {
				return err
			} else if err != nil {
				c.e.warn("oneq: could not merge an archive record; leaving it as it is", err)
				runs = append(runs, r)
				continue
			}
			list = append(list, old...)
		default:
			runs = append(runs, r)
			continue
		}
		c.replaced = append(c.replaced, c.e.runRecord(q, r))
	}
	before := len(list)
	list = slices.DeleteFunc(list, func(s format.Stored) bool { return s.Archived <= prune.cutoff })
	prune.removed += int64(before - len(list))

	slices.SortFunc(list, byID)
	for len(list) > 0 {
		value, r := format.EncodeRun(list)
		r.Number = c.put(value, format.KindArchive, r.Fields(q.Token)...)
		runs, list = append(runs, r), list[r.Count:]
	}
	qc.runs = runs
	return nil
}
