package memory

import "container/heap"

// flushEvery is the number of additions after which hiddenSet.recent is moved into
// hiddenSet.older.
const flushEvery = 4096

// hiddenSet holds the delayed and leased messages, ordered by when they become visible.
// Most leases are settled at once, so new entries go into a small heap of their own, where
// adding and removing them does not depend on the size of the backlog.
type hiddenSet struct {
	recent, older dueHeap
	added         int
}

func (h *hiddenSet) len() int { return len(h.recent) + len(h.older) }

func (h *hiddenSet) add(m *message) {
	if h.added++; h.added%flushEvery == 0 {
		for _, old := range h.recent {
			heap.Push(&h.older, old)
		}
		h.recent = nil
	}
	heap.Push(&h.recent, m)
}

func (*hiddenSet) remove(m *message) { heap.Remove(m.heap, m.heapIndex) }

// first returns the message that is due first, or nil.
func (h *hiddenSet) first() *message {
	switch {
	case len(h.recent) > 0 && (len(h.older) == 0 || h.recent[0].before(h.older[0])):
		return h.recent[0]
	case len(h.older) > 0:
		return h.older[0]
	}
	return nil
}

// dueHeap is a container/heap with the message that is due first on top.
type dueHeap []*message

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].before(h[j]) }

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *dueHeap) Push(x any) {
	m := x.(*message)
	m.heap, m.heapIndex = h, len(*h)
	*h = append(*h, m)
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	(*h)[last], *h, m.heap = nil, (*h)[:last], nil
	return m
}
