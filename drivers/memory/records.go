package memory

import (
	"bytes"

	"github.com/oneq-go/queue/driver"
)

// swap makes a compare-and-swap of one record, and reports whether the version matched.
func (q *queue) swap(s *driver.Swap, now instant) bool {
	r := s.Record
	if q.records[r.Name].Version != s.Old {
		return false
	}
	if r.Value = bytes.Clone(r.Value); len(r.Value) == 0 {
		delete(q.records, r.Name)
	} else {
		q.records[r.Name] = r
	}
	if r.Name == driver.SettingsRecord {
		q.setConcurrency(driver.GroupConcurrency(r.Value), now)
	}
	return true
}

// listRecords returns a copy of the named record, or of all if name is empty.
func (q *queue) listRecords(name string) (records []driver.Record) {
	for _, r := range q.records {
		if name == "" || name == r.Name {
			r.Value = bytes.Clone(r.Value)
			records = append(records, r)
		}
	}
	return records
}
