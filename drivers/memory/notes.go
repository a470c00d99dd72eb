package memory

import "github.com/oneq-go/queue/driver"

// setNote replaces the message's note, unless note is nil. The message must be unlinked,
// because its note decides how it is counted.
func (m *message) setNote(note *driver.Note) {
	if note != nil {
		m.ensureExtra().note = &driver.Note{Text: note.Text, ReadCount: m.readCount}
	}
}

// hasCurrentNote reports whether the message was not read since its note was written.
func (m *message) hasCurrentNote() bool {
	return m.extra != nil && m.extra.note != nil && m.extra.note.ReadCount == m.readCount
}
