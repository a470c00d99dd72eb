package datastore

import (
	"maps"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// namedRecords holds a queue's [driver.Record] values. This package calls them named records,
// because every key of the store with its value is a record too.
type namedRecords struct {
	// byName's values are replaced and never changed, so a pointer identifies one write.
	byName map[string]*driver.Record
	// stored has the record number of each value that the last checkpoint left in the store.
	// It is replaced and never changed.
	stored map[*driver.Record]uint64
	// edits counts the changes, and editsStored those that the last checkpoint covers.
	edits, editsStored uint64
}

// setNamed stores a named record, or removes it if r is nil.
func (q *queue) setNamed(name string, r *driver.Record) {
	var value []byte
	if r == nil {
		delete(q.named.byName, name)
	} else {
		q.named.byName[name], value = r, r.Value
	}
	q.named.edits++
	if name == driver.SettingsRecord {
		q.concurrency = driver.GroupConcurrency(value)
	}
}

// unlessEmpty returns nil for a record that stands for a removal.
func unlessEmpty(r driver.Record) *driver.Record {
	if len(r.Value) == 0 {
		return nil
	}
	return &r
}

// swap makes a compare-and-swap of one named record, and reports whether the version matched.
func (c *change) swap(q *queue, s *driver.Swap) (bool, error) {
	r, old := s.Record, q.named.byName[s.Record.Name]
	switch {
	case old == nil && s.Old != 0, old != nil && old.Version != s.Old:
		return false, nil
	case old == nil && len(r.Value) == 0:
		return true, nil
	}
	if err := c.checkExtended(); err != nil {
		return false, err
	}
	if c.recordStep(undo{step: format.StepNamed, q: q, revert: func() { q.setNamed(r.Name, old) }}) {
		c.log = format.AppendNamed(c.log, &r)
	}
	r.Value = slices.Clone(r.Value)
	before := q.concurrency
	if q.setNamed(r.Name, unlessEmpty(r)); q.concurrency > before {
		for group := range q.groups.All() {
			c.advance(q, group)
		}
	}
	return true, nil
}

// listNamed returns a copy of the record with this name, or of all if name is empty.
func (q *queue) listNamed(name string) (records []driver.Record) {
	for _, r := range q.named.byName {
		if name == "" || name == r.Name {
			records = append(records, driver.Record{Name: r.Name, Value: slices.Clone(r.Value), Version: r.Version})
		}
	}
	return records
}

// snapshot returns a copy for a checkpoint to write.
func (n *namedRecords) snapshot() namedRecords {
	return namedRecords{byName: maps.Clone(n.byName), stored: n.stored, edits: n.edits}
}

// writeNamed writes the named records that have changed.
func (c *checkpoint) writeNamed(qc *queueCheckpoint) {
	n := &qc.named
	stored := make(map[*driver.Record]uint64, len(n.byName))
	for _, r := range n.byName {
		if stored[r] = n.stored[r]; stored[r] == 0 {
			stored[r] = c.put(format.EncodeNamed(r), format.KindNamed, qc.q.Token)
		}
	}
	for r, number := range n.stored {
		if _, kept := stored[r]; !kept {
			c.replaced = append(c.replaced, c.e.keys.Record(format.KindNamed, number, qc.q.Token))
		}
	}
	n.stored = stored
}
