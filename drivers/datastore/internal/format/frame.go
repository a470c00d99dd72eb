package format

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// AppendFrame appends a message's frame: the chunk that holds everything that never
// changes about the message. The log, segments and the archive all store the same frame
// bytes.
func AppendFrame(b []byte, id, now int64, m *driver.Outgoing) []byte {
	start := len(b)
	b = AppendUints(BeginChunk(b), uint64(id), uint64(now), uint64(m.Delay), uint64(driver.Critical-m.Priority), uint64(len(m.Headers)))
	for k, v := range m.Headers {
		b = AppendBytes(AppendBytes(b, k), v)
	}
	return EndChunk(append(b, m.Body...), start)
}

// FrameBound returns an upper bound on the size of m's frame.
func FrameBound(m *driver.Outgoing) int {
	n := chunkOverhead + 4*binary.MaxVarintLen64 + len(m.Body)
	for k, v := range m.Headers {
		n += len(k) + len(v) + 2*binary.MaxVarintLen32
	}
	return n
}

// frameEntry reads the start of a frame, and returns the message's state at the time it
// was sent.
func (d *Decoder) frameEntry() Entry {
	en := Entry{ID: int64(d.Uint()), Enqueued: int64(d.Uint())}
	en.Visible = en.Enqueued + int64(d.Uint())
	en.Rank = d.rank(d.Uint())
	return en
}

// CheckFrame reports whether a frame is intact, and returns the message's state at the
// time it was sent.
func CheckFrame(frame []byte) (Entry, bool) {
	d := OpenChunk(frame)
	en := d.frameEntry()
	en.Size = uint32(len(frame))
	for range d.Count() {
		d.Bytes()
		d.Bytes()
	}
	return en, !d.Failed
}

// StoredMessage is a message's current state together with its frame, which must have
// passed CheckFrame.
type StoredMessage struct {
	Entry
	Frame []byte
	// Archived is the time of archiving, or zero for a message that is still queued.
	Archived int64
	// Ready is set by a Read, to the visibility time that the message had before.
	Ready int64
	Extra *Extra
}

// Message decodes the frame. The result shares no memory with the frame.
func (s *StoredMessage) Message(token uint64) driver.Message {
	d := Decoder{Rest: s.Frame[chunkHeader : len(s.Frame)-crc32.Size]}
	d.frameEntry()
	m := driver.Message{
		Lease:      s.Lease(token),
		EnqueuedAt: time.Unix(0, s.Enqueued),
		VisibleAt:  time.Unix(0, s.Visible),
		Priority:   driver.Critical - driver.Priority(s.Rank),
	}
	if s.Archived != 0 {
		m.ArchivedAt = time.Unix(0, s.Archived)
	}
	if s.Ready != 0 {
		m.ReadyAt = time.Unix(0, s.Ready)
	}
	s.Extra.describe(&m)
	if n := d.Count(); n > 0 {
		m.Headers = make(map[string]string, n)
		for range n {
			key := d.Text()
			m.Headers[key] = d.Text()
		}
	}
	m.Body = slices.Clone(d.Rest)
	return m
}

// Messages decodes each message of list. token is the token of their queue.
func Messages(list []StoredMessage, token uint64) []driver.Message {
	out := make([]driver.Message, len(list))
	for i := range list {
		out[i] = list[i].Message(token)
	}
	return out
}

// AppendState appends the fields that a Read changes: visibility time, read count and
// epoch.
func AppendState(b []byte, en *Entry) []byte {
	return AppendUints(binary.AppendVarint(b, en.Visible-en.Enqueued), uint64(en.Reads), uint64(en.Epoch))
}

// State reads the fields that [AppendState] wrote into en, whose Enqueued must be set.
func (d *Decoder) State(en *Entry) {
	en.Visible, en.Reads, en.Epoch = en.Enqueued+d.int(), uint32(d.Uint()), uint16(d.Uint())
}

// AppendArchived appends an archived message: its frame, its state and the time of archiving.
func AppendArchived(b []byte, s *StoredMessage) []byte {
	return AppendUints(AppendState(AppendBytes(b, s.Frame), &s.Entry), uint64(s.Archived))
}

// Archived reads a message that [AppendArchived] wrote.
func (d *Decoder) Archived() StoredMessage {
	s := StoredMessage{Frame: d.Bytes()}
	var ok bool
	s.Entry, ok = CheckFrame(s.Frame)
	d.Require(ok)
	d.State(&s.Entry)
	s.Archived = int64(d.Uint())
	return s
}

// ScanSegment returns an entry for each intact frame of a segment, with the message's
// state at the time it was sent.
func ScanSegment(data []byte) []Entry {
	var entries []Entry
	for rest := data; len(rest) > 0; {
		offset := len(data) - len(rest)
		var frame []byte
		frame, rest = cutChunk(rest)
		if en, ok := CheckFrame(frame); ok {
			en.Offset = uint32(offset)
			entries = append(entries, en)
		}
	}
	return entries
}

// FrameAt returns an entry's frame from the data of its segment, or nil if the segment is
// truncated.
func FrameAt(data []byte, en *Entry) []byte {
	if end := int64(en.Offset) + int64(en.Size); end <= int64(len(data)) {
		return slices.Clip(data[en.Offset:end])
	}
	return nil
}

// Intact reports whether a segment's data holds an uncorrupted frame for the entry.
func Intact(data []byte, en *Entry) bool {
	sent, ok := CheckFrame(FrameAt(data, en))
	return ok && sent.ID == en.ID
}
