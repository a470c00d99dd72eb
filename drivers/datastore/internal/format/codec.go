package format

import (
	"encoding/binary"
	"hash/crc32"
)

// Every stored value consists of chunks. A chunk is a length, that many bytes, and a
// CRC-32C of both. Each message has its own chunk, so that corruption of one message does
// not affect the others.
const (
	chunkHeader   = 4
	chunkOverhead = chunkHeader + crc32.Size
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// BeginChunk appends a placeholder for the length of a new chunk. See [EndChunk].
func BeginChunk(b []byte) []byte {
	return append(b, 0, 0, 0, 0)
}

// EndChunk fills in the length of the chunk that starts at b[start], and appends its
// checksum.
func EndChunk(b []byte, start int) []byte {
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-chunkHeader))
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b[start:], castagnoli))
}

// cutChunk splits b after its first chunk. It does not verify the checksum.
func cutChunk(b []byte) (chunk, rest []byte) {
	if len(b) < chunkOverhead {
		return b, nil
	}
	n := min(uint64(binary.LittleEndian.Uint32(b))+chunkOverhead, uint64(len(b)))
	return b[:n], b[n:]
}

// OpenChunk returns a decoder for the content of a chunk. If the chunk is corrupt, the
// decoder's Failed is already set.
func OpenChunk(chunk []byte) Decoder {
	end := len(chunk) - crc32.Size
	if len(chunk) < chunkOverhead || int(binary.LittleEndian.Uint32(chunk)) != end-chunkHeader ||
		binary.LittleEndian.Uint32(chunk[end:]) != crc32.Checksum(chunk[:end], castagnoli) {
		return Decoder{Failed: true}
	}
	return Decoder{Rest: chunk[chunkHeader:end]}
}

// Decoder reads the fields of a chunk in order. After a failure, Failed is set and every
// read returns zero.
type Decoder struct {
	Rest   []byte
	Failed bool
}

// Require marks the decoder as failed unless ok is true.
func (d *Decoder) Require(ok bool) {
	if !ok {
		d.Rest, d.Failed = nil, true
	}
}

// Uint reads an unsigned varint.
func (d *Decoder) Uint() uint64 {
	if len(d.Rest) > 0 && d.Rest[0] < 0x80 {
		v := d.Rest[0]
		d.Rest = d.Rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(d.Rest)
	if d.Require(n > 0); d.Failed {
		return 0
	}
	d.Rest = d.Rest[n:]
	return v
}

func (d *Decoder) int() int64 {
	v := d.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the length of a list. Each item takes at least one byte, so a length above
// the remaining bytes is a failure.
func (d *Decoder) Count() int {
	n := d.Uint()
	if d.Require(n <= uint64(len(d.Rest))); d.Failed {
		return 0
	}
	return int(n)
}

// Bytes reads a length and that many bytes. The result shares memory with the chunk.
func (d *Decoder) Bytes() []byte {
	n := d.Count()
	b := d.Rest[:n]
	d.Rest = d.Rest[n:]
	return b
}

// Text reads a length and a string of that length.
func (d *Decoder) Text() string { return string(d.Bytes()) }

func (d *Decoder) rank(v uint64) uint8 {
	if d.Require(v < Ranks); d.Failed {
		return 0
	}
	return uint8(v)
}

// AppendUints appends each value as an unsigned varint.
func AppendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

// AppendBytes appends the length of v, then v.
func AppendBytes[T string | []byte](b []byte, v T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(v))), v...)
}
