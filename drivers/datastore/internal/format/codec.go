package format

import (
	"encoding/binary"
	"hash/crc32"
)

// Every stored byte is in a chunk: a length, that many bytes, and a CRC-32C of
// both. Each message has a chunk of its own, so that damage to one spares its
// neighbours.
const (
	chunkHeader   = 4
	chunkOverhead = chunkHeader + crc32.Size
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func BeginChunk(b []byte) []byte {
	return append(b, 0, 0, 0, 0)
}

// EndChunk completes the chunk that was begun at b[start].
func EndChunk(b []byte, start int) []byte {
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-chunkHeader))
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b[start:], castagnoli))
}

// cutChunk splits b after its first chunk, intact or not.
func cutChunk(b []byte) (chunk, rest []byte) {
	if len(b) < chunkOverhead {
		return b, nil
	}
	n := min(uint64(binary.LittleEndian.Uint32(b))+chunkOverhead, uint64(len(b)))
	return b[:n], b[n:]
}

// OpenChunk returns a decoder of the chunk's content, which has failed already
// unless the chunk is intact.
func OpenChunk(chunk []byte) Decoder {
	end := len(chunk) - crc32.Size
	if len(chunk) < chunkOverhead || int(binary.LittleEndian.Uint32(chunk)) != end-chunkHeader ||
		binary.LittleEndian.Uint32(chunk[end:]) != crc32.Checksum(chunk[:end], castagnoli) {
		return Decoder{Failed: true}
	}
	return Decoder{Rest: chunk[chunkHeader:end]}
}

// Decoder reads fields in turn. After a failure they are all zero.
type Decoder struct {
	Rest   []byte
	Failed bool
}

func (d *Decoder) Require(ok bool) {
	if !ok {
		d.Rest, d.Failed = nil, true
	}
}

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

// Count reads the length of a list, whose items take a byte or more each.
func (d *Decoder) Count() int {
	n := d.Uint()
	if d.Require(n <= uint64(len(d.Rest))); d.Failed {
		return 0
	}
	return int(n)
}

func (d *Decoder) Bytes() []byte {
	n := d.Count()
	b := d.Rest[:n]
	d.Rest = d.Rest[n:]
	return b
}

func (d *Decoder) Text() string { return string(d.Bytes()) }

func (d *Decoder) rank(v uint64) uint8 {
	if d.Require(v < Ranks); d.Failed {
		return 0
	}
	return uint8(v)
}

func AppendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func AppendBytes[T string | []byte](b []byte, v T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(v))), v...)
}
