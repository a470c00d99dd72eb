package lines

import (
	"context"
	"io"
	"sync"
)

// Batcher reads the next lines while its caller works on the previous batch. It has no
// timer: a batch is whatever has arrived. Fast input therefore makes full batches, and
// a line followed by a pause is returned at once.
type Batcher struct {
	maxLines, maxBytes int
	stop               func() bool

	mu      sync.Mutex
	changed sync.Cond
	pending []Line
	bytes   int
	closed  bool
	err     error
	// next is the number of the first line that has not been handed over.
	next   int64
	failed int64
}

// NewBatcher starts reading r until ctx ends. A batch has up to maxLines lines,
// and ends with the line that takes it to maxBytes.
func NewBatcher(ctx context.Context, r *Reader, maxLines, maxBytes int) *Batcher {
	b := &Batcher{maxLines: maxLines, maxBytes: maxBytes, next: 1}
	b.changed.L = &b.mu
	b.stop = context.AfterFunc(ctx, func() { b.halt(ctx.Err()) })
	go b.fill(r)
	return b
}

func (b *Batcher) fill(r *Reader) {
	for more := true; more; {
		more = b.add(r.Next())
	}
}

func (b *Batcher) add(line Line, err error) (more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	for !b.closed && (len(b.pending) >= b.maxLines || b.bytes >= b.maxBytes) {
		b.changed.Wait()
	}
	switch {
	case b.closed:
		return false
	case err != nil:
		b.err, b.failed = err, line.Number
		return false
	}
	b.pending = append(b.pending, line)
	b.bytes += len(line.Text)
	return true
}

// Next waits for at least one line, and returns the lines that have arrived. After the
// last line it returns io.EOF, or the error that stopped the reading with the number
// of the line that failed.
func (b *Batcher) Next() (batch []Line, failed int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.pending) == 0 && b.err == nil {
		b.changed.Wait()
	}
	if len(b.pending) == 0 {
		return nil, b.failed, b.err
	}
	batch, b.pending, b.bytes = b.pending, nil, 0
	b.next = batch[len(batch)-1].Number + 1
	b.changed.Broadcast()
	return batch, 0, nil
}

// Close drops what was read ahead. The goroutine that reads ends once its
// current read returns.
func (b *Batcher) Close() {
	b.stop()
	b.halt(io.ErrClosedPipe)
}

func (b *Batcher) halt(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.pending, b.err, b.failed = true, nil, err, b.next
	b.changed.Broadcast()
}
