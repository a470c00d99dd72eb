package datastore

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	// timedPerRecord limits a timed record to about 1 MiB.
	timedPerRecord = 4096
	// A timed record with fewer than smallTimedRecord entries is merged into the next one.
	smallTimedRecord = 512
)

// timedRecord describes a stored record of window keys and holds.
type timedRecord struct {
	number uint64
	count  int
	// halfEnded is when half of the entries have ended, and allEnded when all have.
	halfEnded, allEnded int64
}

func describeTimed(number uint64, list []format.Timed) timedRecord {
	return timedRecord{number: number, count: len(list), halfEnded: list[len(list)/2].Until, allEnded: list[len(list)-1].Until}
}

func (q *queue) hasEndedTimedRecords(now int64) bool {
	return slices.ContainsFunc(q.timedRecords, func(r timedRecord) bool { return r.halfEnded <= now })
}

func (e *engine) timedKey(q *queue, r timedRecord) format.Record {
	return e.keys.Record(format.KindTimed, r.number, q.Token)
}

// loadTimed returns the entries of a timed record, or none if it is corrupt.
func (e *engine) loadTimed(ctx context.Context, q *queue, r format.Record) ([]format.Timed, error) {
	value, err := e.get(ctx, r.Key)
	if err != nil {
		return nil, err
	}
	if list, ok := format.DecodeTimed(value); ok {
		return list, nil
	}
	return nil, e.saveCorruptCopy(ctx, r.Key, value, "deduplication windows of "+q.Name+" may end early")
}

// writeTimed writes the new window keys and holds. An old record is rewritten only once half of
// its entries have ended, so the work for each key does not grow with their number.
func (c *checkpoint) writeTimed(qc *queueCheckpoint) {
	list := slices.Clone(qc.timed)
	var records []timedRecord
	for _, r := range qc.timedRecords {
		if r.halfEnded > c.now && (r.count >= smallTimedRecord || len(qc.timed) == 0) {
			records = append(records, r)
			continue
		}
		key := c.e.timedKey(qc.q, r)
		if r.allEnded > c.now {
			old, err := c.e.loadTimed(c.e.writeCtx, qc.q, key)
			if err != nil {
				c.e.warn("oneq: could not merge a record of keys; leaving it as it is", err)
				records = append(records, r)
				continue
			}
			list = append(list, old...)
		}
		c.replaced = append(c.replaced, key)
	}
	list = slices.DeleteFunc(list, func(t format.Timed) bool { return t.Until <= c.now })
	slices.SortFunc(list, func(a, b format.Timed) int { return cmp.Compare(a.Until, b.Until) })
	for part := range slices.Chunk(list, timedPerRecord) {
		records = append(records, describeTimed(c.put(format.EncodeTimed(part), format.KindTimed, qc.q.Token), part))
	}
	qc.timedRecords = records
}
