package memindex

import "container/heap"

// deadlines is a heap of the times at which things end, the earliest on top. Nothing is
// removed ahead of its time, so the user must check that a due entry still applies.
type deadlines[K any] []deadline[K]

type deadline[K any] struct {
	at int64
	of K
}

func (h *deadlines[K]) add(at int64, of K) { heap.Push(h, deadline[K]{at, of}) }

// due reports whether the earliest deadline has come.
func (h deadlines[K]) due(now int64) bool { return len(h) > 0 && h[0].at <= now }

func (h *deadlines[K]) takeFirst() K { return heap.Pop(h).(deadline[K]).of }

func (h deadlines[K]) Len() int           { return len(h) }
func (h deadlines[K]) Less(i, j int) bool { return h[i].at < h[j].at }
func (h deadlines[K]) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *deadlines[K]) Push(x any)        { *h = append(*h, x.(deadline[K])) }

func (h *deadlines[K]) Pop() any {
	last := len(*h) - 1
	d := (*h)[last]
	(*h)[last], *h = deadline[K]{}, (*h)[:last]
	return d
}
