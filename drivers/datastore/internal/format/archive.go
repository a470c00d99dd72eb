package format

import "math"

// archiveRecordBytes is the size at which an archive record takes no more messages.
const archiveRecordBytes = 256 << 10

// ArchiveRecord is an archive record: messages in ID order, a chunk each. Memory holds
// only this description, which is also its key.
type ArchiveRecord struct {
	Number          uint64
	FirstID, LastID int64
	Count           int64
	// oldest and newest bound the times of archiving.
	Oldest, Newest int64
}

func (r ArchiveRecord) Fields(token uint64) []uint64 {
	return []uint64{token, uint64(r.FirstID), uint64(r.LastID), uint64(r.Count), uint64(r.Oldest), uint64(r.Newest)}
}

func ArchiveRecordOfKey(f []uint64) ArchiveRecord {
	return ArchiveRecord{Number: f[0], FirstID: int64(f[2]), LastID: int64(f[3]), Count: int64(f[4]), Oldest: int64(f[5]), Newest: int64(f[6])}
}

// DecodeArchiveRecord returns the messages that are intact.
func DecodeArchiveRecord(value []byte) []StoredMessage {
	var list []StoredMessage
	for len(value) > 0 {
		var chunk []byte
		chunk, value = cutChunk(value)
		d := OpenChunk(chunk)
		if s := d.Archived(); !d.Failed {
			list = append(list, s)
		}
	}
	return list
}

// EncodeArchiveRecord takes as many messages as make one record.
func EncodeArchiveRecord(list []StoredMessage) ([]byte, ArchiveRecord) {
	var b []byte
	r := ArchiveRecord{FirstID: list[0].ID, Oldest: math.MaxInt64}
	for i := 0; i < len(list) && len(b) < archiveRecordBytes; i++ {
		s := &list[i]
		b = EndChunk(AppendArchived(BeginChunk(b), s), len(b))
		r.LastID, r.Oldest, r.Newest = s.ID, min(r.Oldest, s.Archived), max(r.Newest, s.Archived)
		r.Count++
	}
	return b, r
}
