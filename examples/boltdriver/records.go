package boltdriver

import (
	"bytes"
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

// listRecords ignores MaxAge, since a local file needs no cache.
func (s *store) listRecords(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.view(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		res.Now = now
		return q.records.ForEach(func(name, _ []byte) error {
			if req.Name != "" && req.Name != string(name) {
				return nil
			}
			record, err := q.record(string(name))
			res.Records = append(res.Records, record)
			return err
		})
	}))
	return res, err
}

// record returns a copy of a record. One that does not exist has version zero and no value.
func (q *queue) record(name string) (driver.Record, error) {
	data := q.records.Get([]byte(name))
	if data == nil {
		return driver.Record{}, nil
	}
	version, value, err := cutInt(data)
	return driver.Record{Name: name, Version: version, Value: bytes.Clone(value)}, err
}

// swap replaces or removes a record. It returns errUnchanged if the record's version is not swap.Old.
func (q *queue) swap(swap driver.Swap, now time.Time) error {
	record := swap.Record
	old, err := q.record(record.Name)
	if err != nil {
		return err
	}
	if old.Version != swap.Old {
		return errUnchanged
	}
	if len(record.Value) == 0 {
		return q.records.Delete([]byte(record.Name))
	}
	if err := q.records.Put([]byte(record.Name), prependInt(record.Version, record.Value)); err != nil {
		return err
	}
	if record.Name == driver.SettingsRecord && driver.GroupConcurrency(record.Value) > driver.GroupConcurrency(old.Value) {
		return q.advanceAll(now)
	}
	return nil
}
