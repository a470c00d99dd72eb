package format

import (
	"slices"

	"github.com/oneq-go/queue/driver"
)

// AppendNamed appends a [driver.Record], for [StepNamed] or a named record. In the log, an
// empty value removes the record.
func AppendNamed(b []byte, r *driver.Record) []byte {
	return AppendBytes(AppendBytes(AppendUints(b, uint64(r.Version)), r.Name), r.Value)
}

// Named reads what [AppendNamed] wrote. The result shares no memory with the chunk.
func (d *Decoder) Named() driver.Record {
	return driver.Record{Version: int64(d.Uint()), Name: d.Text(), Value: slices.Clone(d.Bytes())}
}

// EncodeNamed encodes a named record.
func EncodeNamed(r *driver.Record) []byte {
	return EndChunk(AppendNamed(BeginChunk(nil), r), 0)
}

// DecodeNamed returns false if the record is corrupt.
func DecodeNamed(value []byte) (driver.Record, bool) {
	d := OpenChunk(value)
	r := d.Named()
	return r, !d.Failed && len(r.Value) > 0
}
