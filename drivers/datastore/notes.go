package datastore

import (
	"strings"
	"unique"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// noteText is a request's note. The zero value stands for none.
type noteText = unique.Handle[string]

// noteToStore returns the text to store for a request's note. On a disk that has used half its
// reserve the text is cut short, because the notes of a failing backlog would take the space that
// is needed to drain it. Its start is kept, since that is how the core marks an expired message.
func (e *engine) noteToStore(note *driver.Note) noteText {
	const keptBytes = 16
	if note == nil {
		return noteText{}
	}
	e.mu.Lock()
	full := e.freeAfterCheckpoint() < e.diskSpace().Reserve/2
	e.mu.Unlock()
	if full && len(note.Text) > keptBytes {
		e.warn("oneq: storing only the start of last errors", diskstore.ErrFull)
		return unique.Make(strings.ToValidUTF8(note.Text[:keptBytes], ""))
	}
	return unique.Make(note.Text)
}

// setNote replaces a message's note, unless text is zero. The note gets the message's present
// read count.
func (c *change) setNote(q *queue, p *page, i int, text noteText) {
	if text == (noteText{}) {
		return
	}
	x := p.extra(i).Value()
	x.Note, x.NoteReads = text, p.entries[i].Reads
	c.setExtra(q, p, i, format.NewExtra(x))
	c.logNote(format.LoggedNote{Token: q.Token, ID: p.entries[i].ID, Extra: p.extra(i)})
}

func (c *change) logNote(n format.LoggedNote) {
	if !c.e.Buffered {
		c.log, c.loggedQueue = format.AppendNoteSteps(c.log, n), nil
	}
}

// archivedExtra returns what the archive keeps of an Extra, which is the note.
func archivedExtra(x *format.Extra) *format.Extra {
	kept := x.Value()
	kept.Membership = format.Membership{}
	return format.NewExtra(kept)
}
