package format

import (
	"unique"

	"github.com/oneq-go/queue/driver"
)

// Extra is the state that only some messages have. It is kept apart from [Entry], so that the
// other messages stay small. An Extra is never changed once it is shared.
type Extra struct {
	Membership
	// Note is zero if the message has no note. It is interned, because many messages fail
	// with the same error. NoteReads is the read count that it was written at.
	Note      unique.Handle[string]
	NoteReads uint32
}

// Membership is a message's group and key. Unless it is zero, it needs [VersionExtended].
type Membership struct {
	// Key is set while the message is the last to have taken that key, and only for a key
	// with no window.
	Group, Key string
	// Blocked says that the message is a follower, and Replace that it asked to be replaced.
	Blocked, Replace bool
}

// HasNote reports whether there is a note. x may be nil.
func (x *Extra) HasNote() bool { return x != nil && x.Note != unique.Handle[string]{} }

// Value returns a copy to change. x may be nil.
func (x *Extra) Value() Extra {
	if x == nil {
		return Extra{}
	}
	return *x
}

// NewExtra returns a pointer to a copy of x, or nil if x is zero.
func NewExtra(x Extra) *Extra {
	if x == (Extra{}) {
		return nil
	}
	return new(x)
}

// Size returns about the most that x adds to an index record. x may be nil.
func (x *Extra) Size() int {
	const numbers = 12
	switch {
	case x == nil:
		return 0
	case x.HasNote():
		return numbers + len(x.Group) + len(x.Key) + len(x.Note.Value())
	default:
		return numbers + len(x.Group) + len(x.Key)
	}
}

// describe copies the note and the blocked state to a message. x may be nil.
func (x *Extra) describe(m *driver.Message) {
	m.Blocked = x != nil && x.Blocked
	if x.HasNote() {
		m.Note = &driver.Note{Text: x.Note.Value(), ReadCount: int(x.NoteReads)}
	}
}

// An encoded Extra starts with these flags. The group, the key and the note follow, each only
// if its flag is set.
const (
	flagGroup = 1 << iota
	flagBlocked
	flagKey
	flagReplace
	flagNote
)

// extraWriter encodes the Extras of one record. It writes each distinct text once, after a
// zero. Later uses of that text are its position among the texts, counted from one.
type extraWriter struct {
	positions map[string]uint64
}

func (w *extraWriter) appendText(b []byte, text string) []byte {
	if position, ok := w.positions[text]; ok {
		return AppendUints(b, position)
	}
	if w.positions == nil {
		w.positions = map[string]uint64{}
	}
	w.positions[text] = uint64(len(w.positions)) + 1
	return AppendBytes(append(b, 0), text)
}

func (w *extraWriter) append(b []byte, x *Extra) []byte {
	var flags byte
	for i, set := range [...]bool{x.Group != "", x.Blocked, x.Key != "", x.Replace, x.HasNote()} {
		if set {
			flags |= 1 << i
		}
	}
	b = append(b, flags)
	if x.Group != "" {
		b = w.appendText(b, x.Group)
	}
	if x.Key != "" {
		b = AppendBytes(b, x.Key)
	}
	if x.HasNote() {
		b = AppendUints(w.appendText(b, x.Note.Value()), uint64(x.NoteReads))
	}
	return b
}

// extraReader decodes what an extraWriter encoded.
type extraReader struct {
	texts []string
}

func (r *extraReader) text(d *Decoder) string {
	position := d.Uint()
	if position == 0 {
		r.texts = append(r.texts, d.Text())
		return r.texts[len(r.texts)-1]
	}
	if d.Require(position <= uint64(len(r.texts))); d.Failed {
		return ""
	}
	return r.texts[position-1]
}

func (r *extraReader) read(d *Decoder) (x Extra) {
	flags := d.Uint()
	if flags&flagGroup != 0 {
		x.Group = r.text(d)
	}
	if flags&flagKey != 0 {
		x.Key = d.Text()
	}
	if flags&flagNote != 0 {
		x.Note, x.NoteReads = unique.Make(r.text(d)), uint32(d.Uint())
	}
	x.Blocked, x.Replace = flags&flagBlocked != 0 && x.Group != "", flags&flagReplace != 0 && x.Key != ""
	return x
}

// AppendMembership appends a message's group and key, for [StepMembership].
func AppendMembership(b []byte, m Membership) []byte {
	return new(extraWriter).append(b, &Extra{Membership: m})
}

// Membership reads what [AppendMembership] wrote.
func (d *Decoder) Membership() Membership { return new(extraReader).read(d).Membership }

// appendNote appends only the note of x, which must have one.
func appendNote(b []byte, x *Extra) []byte {
	return AppendBytes(AppendUints(b, uint64(x.NoteReads)), x.Note.Value())
}

func (d *Decoder) note() Extra {
	return Extra{NoteReads: uint32(d.Uint()), Note: unique.Make(d.Text())}
}
