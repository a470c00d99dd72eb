package format

import "encoding/binary"

// Each entry of an index record starts with its priority rank and these flags. Most
// entries have neither flag, and take about five bytes.
const (
	rankMask = 7
	// flagGap says that the entry's ID or frame does not directly follow that of the
	// previous entry.
	flagGap = 8
	// flagState says that the message was delayed or read.
	flagState = 16
)

// EncodeIndex encodes an index record, which lists the messages of a segment that are
// still queued. Their Extras come last, where a release that has none ignores them.
func EncodeIndex(index Index) []byte {
	entries := index.Entries
	b := AppendUints(BeginChunk(make([]byte, 0, 64+6*len(entries))), index.Segment, uint64(index.Size), uint64(len(entries)))
	var prev Entry
	for i := range entries {
		en := &entries[i]
		flags := uint64(en.Rank)
		idGap, byteGap := uint64(en.ID-prev.ID-1), uint64(en.Offset-prev.Offset-prev.Size)
		if idGap != 0 || byteGap != 0 {
			flags |= flagGap
		}
		if en.Visible != en.Enqueued || en.Reads != 0 || en.Epoch != 0 {
			flags |= flagState
		}
		b = binary.AppendVarint(AppendUints(b, flags, uint64(en.Size)), en.Enqueued-prev.Enqueued)
		if flags&flagGap != 0 {
			b = AppendUints(b, idGap, byteGap)
		}
		if flags&flagState != 0 {
			b = AppendState(b, en)
		}
		prev = *en
	}
	if len(index.Extras) > 0 {
		var w extraWriter
		for i := range entries {
			b = w.append(b, new(index.Extras[entries[i].ID].Value()))
		}
	}
	return EndChunk(b, 0)
}

// Index is the content of an index record.
type Index struct {
	// Segment is the record number of the segment, and Size is its length in bytes.
	Segment uint64
	Size    int
	Entries []Entry
	// Extras has the Extra of each message that has one, by ID.
	Extras map[int64]*Extra
}

// DecodeIndex returns false if the record is corrupt or lists no message.
func DecodeIndex(value []byte) (Index, bool) {
	d := OpenChunk(value)
	index := Index{Segment: d.Uint(), Size: int(d.Uint())}
	index.Entries = make([]Entry, d.Count())
	var prev Entry
	for i := range index.Entries {
		flags := d.Uint()
		en := Entry{ID: prev.ID + 1, Offset: prev.Offset + prev.Size, Rank: d.rank(flags & rankMask), Size: uint32(d.Uint())}
		en.Enqueued = prev.Enqueued + d.int()
		en.Visible = en.Enqueued
		if flags&flagGap != 0 {
			en.ID += int64(d.Uint())
			en.Offset += uint32(d.Uint())
		}
		if flags&flagState != 0 {
			d.State(&en)
		}
		d.Require(en.ID > prev.ID && int64(en.Offset)+int64(en.Size) <= int64(index.Size))
		index.Entries[i], prev = en, en
	}
	if len(d.Rest) > 0 {
		index.Extras = d.extras(index.Entries)
	}
	return index, !d.Failed && len(index.Entries) > 0
}

func (d *Decoder) extras(entries []Entry) (byID map[int64]*Extra) {
	var r extraReader
	for i := range entries {
		if x := NewExtra(r.read(d)); x != nil {
			if byID == nil {
				byID = map[int64]*Extra{}
			}
			byID[entries[i].ID] = x
		}
	}
	return byID
}
