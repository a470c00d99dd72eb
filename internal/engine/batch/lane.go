package batch

import (
	"slices"

	"github.com/oneq-go/queue/internal/limits"
)

const (
	// A call of bulkLen items or bulkBytes gains little from batching, so up to bulkLanes
	// of them run in parallel.
	bulkLen, bulkBytes = 64, 256 << 10
	bulkLanes          = 8
	// Small calls that may run in parallel get a second lane once the first holds fullLane items.
	// More lanes, or smaller batches, cost more in statements and commits than they gain.
	smallLanes, fullLane = 2, 32
)

// laneID numbers a key's lanes. Small calls and bulk calls have separate ones.
type laneID[K comparable] struct {
	key  K
	bulk bool
	n    int
}

// lane runs one batch after another. It exists only while it has work.
type lane[K comparable, In, Out any] struct {
	id    laneID[K]
	queue []*Call[In, Out]
	// queued is the sum of the lengths of the calls in queue.
	queued int
	// current is the batch that the queued calls wait for. Stalled batches run beside it.
	current *batch
	stalled int
	// abandoned counts the calls whose callers left and whose work is not yet undone.
	abandoned int
}

// load is the number of items that a new call would wait for or share its batch with.
func (l *lane[K, In, Out]) load() int {
	if l.current == nil {
		return l.queued
	}
	return l.queued + l.current.items
}

// lane chooses the lane for a call: the one with the least load, among as many as the key's
// load justifies. While an abandoned call is being undone, new calls queue behind it, so
// that a Read that is repeated at once gets the same messages.
func (b *Batcher[K, In, Out]) lane(key K, size Size) *lane[K, In, Out] {
	if l := b.undoing[key]; l != nil {
		return l
	}
	id, most := laneID[K]{key: key}, 1
	switch {
	case size.Len >= bulkLen || size.Bytes >= bulkBytes:
		id.bulk, most = true, bulkLanes
	case b.Parallel != nil && b.Parallel(key):
		most = smallLanes
	}
	var best *lane[K, In, Out]
	unused, used, load := -1, 0, 0
	for id.n = range most {
		l := b.lanes[id]
		if l == nil {
			unused = id.n
			continue
		}
		if used, load = used+1, load+l.load(); best == nil || l.load() < best.load() {
			best = l
		}
	}
	if unused < 0 || !id.bulk && load < used*fullLane {
		return best
	}
	if b.lanes == nil {
		b.lanes, b.undoing = map[laneID[K]]*lane[K, In, Out]{}, map[K]*lane[K, In, Out]{}
	}
	id.n = unused
	b.lanes[id] = &lane[K, In, Out]{id: id}
	return b.lanes[id]
}

// take removes from the queue as many calls as fit in one batch.
func (l *lane[K, In, Out]) take(run *batch) []*Call[In, Out] {
	n, bytes := 0, 0
	for _, c := range l.queue {
		if bytes += c.size.Bytes; n > 0 && (run.items+c.size.Len > limits.BatchLen || bytes > limits.BatchBytes) {
			break
		}
		c.batch = run
		run.items += c.size.Len
		n++
	}
	calls := slices.Clone(l.queue[:n])
	l.queue = slices.Delete(l.queue, 0, n)
	l.queued -= run.items
	return calls
}
