package boltdriver

import (
	"bytes"

	"github.com/oneq-go/queue/driver"
)

// note returns the note of a queued or archived message, or nil if it has none.
func (q *queue) note(id int64) (*driver.Note, error) {
	data := q.notes.Get(idKey(id))
	if data == nil {
		return nil, nil
	}
	readCount, text, err := cutInt(data)
	return &driver.Note{Text: string(text), ReadCount: int(readCount)}, err
}

// setNote stores a note with the read count that m has now. With a nil note, the old one stays.
func (q *queue) setNote(m state, note *driver.Note) error {
	if note == nil {
		return nil
	}
	return q.notes.Put(idKey(m.ID), prependInt(m.ReadCount, []byte(note.Text)))
}

// notedAtReadCount reports whether m has a note with its own read count. If m is
// hidden, it is then waiting for a retry.
func (q *queue) notedAtReadCount(m state) bool {
	return bytes.HasPrefix(q.notes.Get(idKey(m.ID)), prependInt(m.ReadCount, nil))
}
