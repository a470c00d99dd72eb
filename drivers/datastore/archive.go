package datastore

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// A queue's last archive record is merged into the next one if it has fewer than
// smallArchiveRecord messages. Otherwise, archiving messages one at a time would leave a
// record for each.
const smallArchiveRecord = 64

func (e *engine) archiveKey(q *queue, r format.ArchiveRecord) format.Record {
	return e.keys.Record(format.KindArchive, r.Number, r.Fields(q.Token)...)
}

func (q *queue) archiveLength() int64 {
	n := int64(len(q.archived))
	for _, r := range q.archiveRecords {
		n += r.Count
	}
	return n
}

// loadArchiveRecord returns the intact messages of an archive record. It returns false if
// a checkpoint has replaced the record meanwhile.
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
