package sqsapi

import (
	"bytes"
	"sync"
)

// maxReusedBytes is the capacity of the largest buffer that is kept for another request.
const maxReusedBytes = 64 << 10

// buffer holds a request's body while it is parsed, or a reply until it is whole.
type buffer struct{ bytes.Buffer }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer { return buffers.Get().(*buffer) }

// release ends the use of the buffer and of its bytes.
func (b *buffer) release() {
	if b.Cap() <= maxReusedBytes {
		b.Reset()
		buffers.Put(b)
	}
}

func (b *buffer) add(texts ...string) {
	for _, text := range texts {
		b.WriteString(text)
	}
}
