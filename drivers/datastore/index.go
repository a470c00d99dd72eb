package datastore

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"sort"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// unwrittenCounts measures what the next checkpoint has to write, for all queues together.
type unwrittenCounts struct {
	// messages and bytes count the queued and archived messages that are in no segment or
	// archive record yet.
	messages, bytes int
	// pages counts the pages that have changed since a checkpoint wrote them.
	pages int
	// otherBytes is about the size of the Extras of the dirty pages, and of the window keys
	// and holds that are in no timed record yet.
	otherBytes int
}

// queue is the in-memory index of one queue.
type queue struct {
	format.QueueHead
	unwritten *unwrittenCounts

	pages []*page
	heaps [heapCount]pageHeap
	stale []*page
	dirty map[*page]struct{}
	// length counts the queue's messages, and hidden is the sum of the pages' counts.
	length int64
	hidden hiddenCounts[int64]

	keys   memindex.Keys
	groups memindex.Groups
	// concurrency is how many heads each group may have.
	concurrency int
	// timed holds the window keys and holds that are in no timed record yet.
	timed        []format.Timed
	timedRecords []timedRecord
	named        namedRecords

	// archived holds the archived messages that are in no archive record yet.
	// archiveRecords is replaced and never modified, so a reader may use it without the
	// lock.
	archived       []format.StoredMessage
	archiveRecords []format.ArchiveRecord

	// maxReservedID is the highest message ID that the head has reserved, in buffered
	// mode.
	maxReservedID int64
	// imported is the ID of the last batch that ImportDSQueue added. A checkpoint copies
	// it to ImportedAtCheckpoint.
	imported uint64
	// archivedOrMoved says that a message was archived or moved since the store was opened.
	archivedOrMoved bool
	// lastActive is the time of the last change.
	lastActive int64
	dedup      *simplelru.LRU[[sha256.Size]byte, int64]
}

func (e *engine) newQueue(h format.QueueHead) *queue {
	q := &queue{QueueHead: h, unwritten: &e.unwritten, dirty: map[*page]struct{}{}, imported: h.ImportedAtCheckpoint, maxReservedID: h.LastID}
	q.concurrency, q.named = 1, namedRecords{byName: map[string]*driver.Record{}, stored: map[*driver.Record]uint64{}}
	for i := range q.heaps {
		q.heaps[i].by = i
	}
	if e.DedupCacheSize > 0 {
		q.dedup, _ = simplelru.NewLRU[[sha256.Size]byte, int64](e.DedupCacheSize, nil) // Fails only if the size is not positive.
	}
	return q
}

func (q *queue) changed() bool {
	return len(q.dirty) > 0 || len(q.archived) > 0 || q.imported != q.ImportedAtCheckpoint ||
		len(q.timed) > 0 || q.named.edits != q.named.editsStored
}

// pageOf returns the position in q.pages of the page where id belongs, or -1 if id is
// before the first page.
func (q *queue) pageOf(id int64) int {
	return sort.Search(len(q.pages), func(i int) bool { return q.pages[i].first > id }) - 1
}

// find returns a message's page and its position in that page. The page is nil if the
// message is not in the queue.
func (q *queue) find(id int64) (*page, int) {
	at := q.pageOf(id)
	if at < 0 {
		return nil, 0
	}
	p := q.pages[at]
	i, found := p.seek(id)
	if !found || p.entries[i].Removed {
		return nil, 0
	}
	return p, i
}

// findLeased is like find, but also returns a nil page if the lease is stale.
func (q *queue) findLeased(l driver.Lease) (*page, int) {
	p, i := q.find(l.ID)
	if p == nil || p.entries[i].Lease(q.Token) != l {
		return nil, 0
	}
	return p, i
}

// tail returns the page for the next message, whose frame has the given size. It starts a
// new page if the last one is full or has been written.
func (q *queue) tail(id int64, size int) *page {
	var p *page
	if len(q.pages) > 0 {
		p = q.pages[len(q.pages)-1]
	}
	open := p != nil && p.segment == 0 && !p.writing
	if open && len(p.entries) < pageMessages && len(p.data)+size <= pageBytes {
		return p
	}
	next := &page{first: id}
	if open && size < pageBytes {
		// A queue that filled one page will likely fill another.
		next.entries = make([]format.Entry, 0, len(p.entries))
		next.data = make([]byte, 0, min(len(p.data)+size, pageBytes))
	}
	q.pages = append(q.pages, next)
	return next
}

// push adds the entry for the frame that the caller has just appended to p.data.
func (q *queue) push(p *page, en format.Entry) {
	en.Offset, en.Size = uint32(p.size), uint32(len(p.data)-p.size)
	p.entries = append(p.entries, en)
	p.size = len(p.data)
	q.unwritten.bytes += int(en.Size)
	q.LastID = max(q.LastID, en.ID)
	q.adjustCounts(p, &en, 1)
	q.markChanged(p)
}

// pop undoes push.
func (q *queue) pop() {
	p := q.pages[len(q.pages)-1]
	en := p.entries[len(p.entries)-1]
	p.entries, p.data, p.size = p.entries[:len(p.entries)-1], p.data[:en.Offset], int(en.Offset)
	q.unwritten.bytes -= int(en.Size)
	q.LastID = en.ID - 1
	q.adjustCounts(p, &en, -1)
	q.markChanged(p)
	if len(p.entries) == 0 {
		q.replace(len(q.pages)-1, 1, nil)
	}
}

func (q *queue) set(p *page, i int, en format.Entry) {
	q.adjustCounts(p, &p.entries[i], -1)
	p.entries[i] = en
	q.adjustCounts(p, &en, 1)
	q.markChanged(p)
}

func (q *queue) adjustCounts(p *page, en *format.Entry, sign int) {
	if en.Removed {
		return
	}
	p.live += sign
	p.liveBytes += sign * int(en.Size)
	q.length += int64(sign)
	if p.segment == 0 {
		q.unwritten.messages += sign
	}
}

func (q *queue) markChanged(p *page) {
	q.setDirty(p, true)
	if !p.stale {
		p.stale = true
		q.stale = append(q.stale, p)
	}
}

func (q *queue) setDirty(p *page, dirty bool) {
	if p.dirty == dirty {
		return
	}
	p.dirty = dirty
	sign := 1
	if dirty {
		q.dirty[p] = struct{}{}
	} else {
		delete(q.dirty, p)
		sign = -1
	}
	q.unwritten.otherBytes += sign * p.extraBytes
	if p.segment != 0 {
		q.unwritten.pages += sign
	}
}

// replace replaces n pages, starting at position at, with a page that has been written. If
// with is nil, it only removes them.
func (q *queue) replace(at, n int, with *page) {
	for _, p := range q.pages[at : at+n] {
		q.setDirty(p, false)
		if p.stale {
			q.stale = slices.DeleteFunc(q.stale, func(s *page) bool { return s == p })
		}
		for i := range q.heaps {
			q.heaps[i].update(p, never)
		}
		q.length -= int64(p.live)
		q.countHidden(p, -1)
		if p.segment == 0 {
			q.unwritten.messages -= p.live
			q.unwritten.bytes -= p.size
		}
	}
	switch {
	case with != nil:
		for i := range with.entries {
			q.adjustCounts(with, &with.entries[i], 1)
		}
		with.stale = true
		q.stale = append(q.stale, with)
		q.pages = slices.Replace(q.pages, at, at+n, with)
	case at == 0:
		// Removing from the front is the usual case. Reslice, to avoid moving all the
		// other pages.
		clear(q.pages[:n])
		q.pages = q.pages[n:]
	default:
		q.pages = slices.Delete(q.pages, at, at+n)
	}
}

// addArchived appends to q.archived. Like dropArchived, it keeps q.unwritten up to date.
func (q *queue) addArchived(s format.StoredMessage) {
	q.archived = append(q.archived, s)
	q.unwritten.messages++
	q.unwritten.bytes += len(s.Frame)
}

func (q *queue) dropArchived(from, to int) {
	for _, s := range q.archived[from:to] {
		q.unwritten.messages--
		q.unwritten.bytes -= len(s.Frame)
	}
	// Build a new slice, because a checkpoint may be reading the old one.
	q.archived = slices.Concat(q.archived[:from], q.archived[to:])
}

// refresh brings the heaps up to date with the pages that have changed.
func (q *queue) refresh(now int64) {
	for _, p := range q.stale {
		p.stale = false
		q.summarize(p, now)
	}
	clear(q.stale)
	q.stale = q.stale[:0]
}

func (q *queue) summarize(p *page, now int64) {
	q.countHidden(p, -1)
	for i, minVisible := range p.summarize(now) {
		q.heaps[i].update(p, minVisible)
	}
	q.countHidden(p, 1)
}

func (q *queue) countHidden(p *page, sign int64) {
	q.hidden.delayed += sign * int64(p.hidden.delayed)
	q.hidden.inFlight += sign * int64(p.hidden.inFlight)
	q.hidden.retrying += sign * int64(p.hidden.retrying)
	q.hidden.blocked += sign * int64(p.hidden.blocked)
}

func byFirstID(a, b *page) int { return cmp.Compare(a.first, b.first) }
