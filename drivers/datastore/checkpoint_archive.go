package datastore

import (
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// writeArchive writes the newly archived messages as archive records, and carries out a
// PruneArchive. Pruning reads only the records that have messages on both sides of the
// cutoff.
func (c *checkpoint) writeArchive(qc *queueCheckpoint) error {
	q, prune := qc.q, c.opts.prune
	if !prune.covers(q) {
		if len(qc.archived) == 0 {
			return nil
		}
		prune = &pruneRequest{cutoff: -1}
	}
	list := slices.Clone(qc.archived)
	archiveRecords := make([]format.ArchiveRecord, 0, len(qc.archiveRecords)+1)
	for i, r := range qc.archiveRecords {
		small := i == len(qc.archiveRecords)-1 && r.Count < smallArchiveRecord && len(qc.archived) > 0
		switch {
		case r.Newest <= prune.cutoff:
			prune.removed += r.Count
		case r.Oldest <= prune.cutoff || small:
			old, _, err := c.e.loadArchiveRecord(c.e.writeCtx, q, r)
			if err != nil && r.Oldest <= prune.cutoff {
				return err
			} else if err != nil {
				c.e.warn("oneq: could not merge an archive record; leaving it as it is", err)
				archiveRecords = append(archiveRecords, r)
				continue
			}
			list = append(list, old...)
		default:
			archiveRecords = append(archiveRecords, r)
			continue
		}
		c.replaced = append(c.replaced, c.e.archiveKey(q, r))
	}
	before := len(list)
	list = slices.DeleteFunc(list, func(s format.StoredMessage) bool { return s.Archived <= prune.cutoff })
	prune.removed += int64(before - len(list))

	slices.SortFunc(list, byID)
	for len(list) > 0 {
		value, r := format.EncodeArchiveRecord(list)
		r.Number = c.put(value, format.KindArchive, r.Fields(q.Token)...)
		archiveRecords, list = append(archiveRecords, r), list[r.Count:]
	}
	qc.archiveRecords = archiveRecords
	return nil
}
