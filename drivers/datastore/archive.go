package datastore

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// smallArchiveRecord is the count up to which a run joins the next, so that archiving
// messages one at a time does not leave a record for each.
const smallArchiveRecord = 64

func (e *engine) archiveKey(q *queue, r format.ArchiveRecord) format.Record {
	return e.keys.Record(format.KindArchive, r.Number, r.Fields(q.Token)...)
}

// loadArchiveRecord returns a run's intact messages, or false if it has been replaced.
func (e *engine) loadArchiveRecord(ctx context.Context, q *queue, r format.ArchiveRecord) ([]format.StoredMessage, bool, error) {
	key := e.archiveKey(q, r).Key
	value, err := e.get(ctx, key)
	if err != nil {
		return nil, false, err
	}
	list := format.DecodeArchiveRecord(value)
	if int64(len(list)) == r.Count {
		return list, true, nil
	}
	e.mu.Lock()
	current := slices.Contains(q.archiveRecords, r)
	e.mu.Unlock()
	if !current {
		return nil, false, nil
	}
	return list, true, e.saveCorruptCopy(ctx, key, value, "its damaged messages are left out of the archive of "+q.Name)
}

func byID(a, b format.StoredMessage) int { return cmp.Compare(a.ID, b.ID) }
