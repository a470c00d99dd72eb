package datastore

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	// A page is small enough to scan on every Read and to load for the sake of
	// one message, and large enough that its own cost is lost in its entries'.
	pageMessages = 512
	pageBytes    = 256 << 10

	// byNextVisible is the order of pages by when their counts go out of date. It
	// follows the lanes' orders.
	byNextVisible = format.Ranks

	never = math.MaxInt64
)

// page is a run of a queue's messages in ID order, whose frames make up one
// segment. Entries keep their places; a checkpoint replaces the whole page.
type page struct {
	// first is no more than any ID here, and above every ID of the page before.
	first           int64
	entries         []format.Entry
	live, liveBytes int

	// segment and index are record numbers. They are zero until the page is
	// written, and until then data holds the frames.
	segment, index uint64
	data           []byte
	size           int

	// dirty pages differ from their records. A checkpoint is at work on those
	// that are writing. Stale ones have changed since they were summarized.
	dirty, writing, stale bool

	// The summary: the least visibility time in each lane, then the least that
	// is still to come; the page's place in the heap of each, from one; and the
	// hidden messages.
	minVisible        [format.Ranks + 1]int64
	heapPos           [format.Ranks + 1]int32
	delayed, inFlight int32
}

// seek returns the place of the first entry whose ID is at least id.
func (p *page) seek(id int64) (int, bool) {
	// IDs have no gaps until the page is compacted.
	if len(p.entries) > 0 {
		if i := uint64(id - p.entries[0].ID); i < uint64(len(p.entries)) && p.entries[i].ID == id {
			return int(i), true
		}
	}
	return slices.BinarySearchFunc(p.entries, id, func(en format.Entry, id int64) int { return cmp.Compare(en.ID, id) })
}

func (p *page) summarize(now int64) (minVisible [format.Ranks + 1]int64) {
	minVisible = [...]int64{never, never, never, never, never, never}
	p.delayed, p.inFlight = 0, 0
	for i := range p.entries {
		en := &p.entries[i]
		if en.Removed {
			continue
		}
		if en.Visible < minVisible[en.Rank] {
			minVisible[en.Rank] = en.Visible
		}
		if en.Visible <= now {
			continue
		}
		minVisible[byNextVisible] = min(minVisible[byNextVisible], en.Visible)
		if en.Reads == 0 {
			p.delayed++
		} else {
			p.inFlight++
		}
	}
	return minVisible
}

// readOrder is a place in the reading order of a lane.
type readOrder struct{ visible, id int64 }

func (t readOrder) before(u readOrder) bool {
	return t.visible < u.visible || t.visible == u.visible && t.id < u.id
}

// pageHeap orders pages by one of their least times. Ordering pages, rather
// than messages, costs no memory for each message.
type pageHeap struct {
	by    int
	pages []*page
}

func (h *pageHeap) orderAt(i int) readOrder {
	if i >= len(h.pages) {
		return readOrder{visible: never}
	}
	return readOrder{h.pages[i].minVisible[h.by], h.pages[i].first}
}

// secondPos returns the place of the page that comes after the first, which may
// be past the end.
func (h *pageHeap) secondPos() int {
	if h.orderAt(2).before(h.orderAt(1)) {
		return 2
	}
	return 1
}

// update gives a page its new time, or with never takes it out.
func (h *pageHeap) update(p *page, minVisible int64) {
	old, at := p.minVisible[h.by], int(p.heapPos[h.by])-1
	p.minVisible[h.by] = minVisible
	switch {
	case at < 0 && minVisible != never:
		heap.Push(h, p)
	case at >= 0 && minVisible == never:
		heap.Remove(h, at)
	case at >= 0 && minVisible != old:
		heap.Fix(h, at)
	}
}

func (h *pageHeap) Len() int           { return len(h.pages) }
func (h *pageHeap) Less(i, j int) bool { return h.orderAt(i).before(h.orderAt(j)) }

func (h *pageHeap) Swap(i, j int) {
	h.pages[i], h.pages[j] = h.pages[j], h.pages[i]
	h.pages[i].heapPos[h.by], h.pages[j].heapPos[h.by] = int32(i+1), int32(j+1)
}

func (h *pageHeap) Push(x any) {
	p := x.(*page)
	h.pages = append(h.pages, p)
	p.heapPos[h.by] = int32(len(h.pages))
}

func (h *pageHeap) Pop() any {
	last := len(h.pages) - 1
	p := h.pages[last]
	h.pages = slices.Delete(h.pages, last, last+1)
	p.heapPos[h.by] = 0
	return p
}
