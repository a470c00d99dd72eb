package format

import "math"

// archiveRecordBytes is the size at which an archive record takes no more messages.
const archiveRecordBytes = 256 << 10

// ArchiveRecord describes a stored record of archived messages, which are in ID order with
// one chunk each. Only this description is kept in memory. It is also encoded in the
// record's key.
type ArchiveRecord struct {
	Number          uint64
	FirstID, LastID int64
	Count           int64
	// Oldest and Newest are the earliest and latest times at which the messages were
	// archived.
	Oldest, Newest int64
}

// Fields returns the numbers that follow the record number in the record's key.
func (r ArchiveRecord) Fields(token uint64) []uint64 {
	return []uint64{token, uint64(r.FirstID), uint64(r.LastID), uint64(r.Count), uint64(r.Oldest), uint64(r.Newest)}
}

// ArchiveRecordOfKey decodes the fields that [Keyspace.Parse] returns for an archive record.
func ArchiveRecordOfKey(f []uint64) ArchiveRecord {
	return ArchiveRecord{Number: f[0], FirstID: int64(f[2]), LastID: int64(f[3]), Count: int64(f[4]), Oldest: int64(f[5]), Newest: int64(f[6])}
}

// DecodeArchiveRecord returns the intact messages of an archive record, and skips the
// corrupt ones.
func DecodeArchiveRecord(value []byte) []StoredMessage {
	var list []StoredMessage
	for len(value) > 0 {
		var chunk []byte
		chunk, value = cutChunk(value)
		d := OpenChunk(chunk)
		s := d.Archived()
		if len(d.Rest) > 0 {
			s.Extra = new(d.note())
		}
		if !d.Failed {
			list = append(list, s)
		}
	}
	return list
}

// EncodeArchiveRecord encodes as many messages from the start of list as fit in one
// record. The result's Count says how many.
func EncodeArchiveRecord(list []StoredMessage) ([]byte, ArchiveRecord) {
	var b []byte
	r := ArchiveRecord{FirstID: list[0].ID, Oldest: math.MaxInt64}
	for i := 0; i < len(list) && len(b) < archiveRecordBytes; i++ {
		s := &list[i]
		start := len(b)
		b = AppendArchived(BeginChunk(b), s)
		if s.Extra.HasNote() {
			// The note comes last, where a release that has no notes ignores it.
			b = appendNote(b, s.Extra)
		}
		b = EndChunk(b, start)
		r.LastID, r.Oldest, r.Newest = s.ID, min(r.Oldest, s.Archived), max(r.Newest, s.Archived)
		r.Count++
	}
	return b, r
}
