package datastore

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	// pageMessages and pageBytes limit a page. A page must be small enough to scan on
	// every Read and to load for a single message, and large enough that its fixed memory
	// cost is small beside that of its entries.
	pageMessages = 512
	pageBytes    = 256 << 10

	// A queue has one heap of pages for each priority rank, which leaves followers out, and two
	// more. The heap at byNextVisible orders pages by when their next hidden message becomes
	// visible, which is when their hiddenCounts go out of date. The heap at byOldestBlocked
	// orders them by the enqueue time of their oldest follower.
	byNextVisible   = format.Ranks
	byOldestBlocked = format.Ranks + 1
	heapCount       = format.Ranks + 2

	never = math.MaxInt64
)

// page indexes consecutive messages of a queue, in ID order, whose frames make up one
// segment. Entries never move within a page: a checkpoint replaces the whole page.
type page struct {
	// first is at most the lowest ID in this page, and above every ID in the previous
	// page.
	first           int64
	entries         []format.Entry
	live, liveBytes int
	// extras has the Extra of the entry at the same position. It may be shorter than entries, and
	// is nil until a message needs one. extraBytes is the sum of their sizes.
	extras     []*format.Extra
	extraBytes int

	// segment and index are the numbers of the page's two records. Until the page is
	// written they are zero, and data holds the frames.
	segment, index uint64
	data           []byte
	size           int

	// dirty says that the page differs from its stored records, writing that a checkpoint
	// is writing it, and stale that it has changed since summarize last ran.
	dirty, writing, stale bool

	// These fields summarize the entries. minVisible and heapPos have an element for each
	// of the queue's heaps. minVisible is the earliest visibility time in each priority
	// rank, and at byNextVisible the earliest that is still in the future. heapPos is the
	// page's position in the heap plus one, or zero if it is not in the heap.
	minVisible [heapCount]int64
	heapPos    [heapCount]int32
	hidden     hiddenCounts[int32]
}

// hiddenCounts counts hidden messages. retrying is a part of inFlight, and blocked of delayed.
type hiddenCounts[N int32 | int64] struct {
	delayed, inFlight, retrying, blocked N
}

// seek returns the position of the first entry whose ID is at least id, and whether that
// entry has exactly this ID.
func (p *page) seek(id int64) (int, bool) {
	// Try direct indexing first, because IDs have no gaps until the page is compacted.
	if len(p.entries) > 0 {
		if i := uint64(id - p.entries[0].ID); i < uint64(len(p.entries)) && p.entries[i].ID == id {
			return int(i), true
		}
	}
	return slices.BinarySearchFunc(p.entries, id, func(en format.Entry, id int64) int { return cmp.Compare(en.ID, id) })
}

func (p *page) summarize(now int64) (minVisible [heapCount]int64) {
	minVisible = [...]int64{never, never, never, never, never, never, never}
	var hidden hiddenCounts[int32]
	extras := p.extras
	for i := range p.entries {
		en := &p.entries[i]
		if en.Removed {
			continue
		}
		if i < len(extras) && extras[i] != nil {
			x := extras[i]
			if x.Blocked {
				hidden.delayed++
				hidden.blocked++
				minVisible[byOldestBlocked] = min(minVisible[byOldestBlocked], en.Enqueued)
				continue
			}
			if en.Visible > now && en.Reads > 0 && x.HasNote() && x.NoteReads == en.Reads {
				hidden.retrying++
			}
		}
		if en.Visible < minVisible[en.Rank] {
			minVisible[en.Rank] = en.Visible
		}
		if en.Visible <= now {
			continue
		}
		minVisible[byNextVisible] = min(minVisible[byNextVisible], en.Visible)
		if en.Reads == 0 {
			hidden.delayed++
		} else {
			hidden.inFlight++
		}
	}
	p.hidden = hidden
	return minVisible
}

// readOrder is the key by which messages of one priority are read: visibility time, then
// ID.
type readOrder struct{ visible, id int64 }

func (t readOrder) before(u readOrder) bool {
	return t.visible < u.visible || t.visible == u.visible && t.id < u.id
}

// pageHeap is a min-heap of pages, ordered by minVisible[by]. A heap of pages, unlike a
// heap of messages, needs no memory for each message.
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

// secondPos returns the heap position of the second page in order. The position is past
// the end if there is no second page.
func (h *pageHeap) secondPos() int {
	if h.orderAt(2).before(h.orderAt(1)) {
		return 2
	}
	return 1
}

// update sets a page's time in this heap, and adds or moves the page. If minVisible is
// the constant never, update removes the page.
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
