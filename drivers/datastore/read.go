package datastore

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (e *engine) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	var r readAttempt
	err := e.execute(ctx, func(c *change) (err error) {
		r = readAttempt{limit: req.Max, until: c.now + int64(req.Visibility)}
		if r.q, err = c.queue(req.Queue); err != nil {
			return err
		}
		return r.claim(c)
	}, r.undo)
	if err != nil || len(r.claimed) == 0 {
		return driver.ReadResult{}, err
	}
	return driver.ReadResult{Messages: format.Messages(r.claimed, r.q.Token), More: r.more}, nil
}

// readAttempt holds the state of one attempt at a Read. execute may run several.
type readAttempt struct {
	q       *queue
	limit   int
	until   int64
	claimed []format.StoredMessage
	more    bool
	// pages is the set of pages that the Read takes messages from, and bytes is the total
	// size of their segments.
	pages map[*page]bool
	bytes sizecut.Total
}

func (r *readAttempt) claim(c *change) error {
	for rank := 0; rank < format.Ranks && len(r.claimed) < r.limit; {
		r.q.refresh(c.now)
		h := &r.q.heaps[rank]
		if h.orderAt(0).visible > c.now {
			rank++
			continue
		}
		p := h.pages[0]
		if !r.reservePage(p) {
			r.more = true
			return nil
		}
		positions := c.visiblePositions(h)
		wanted := r.limit - len(r.claimed)
		if next := h.secondPos(); len(positions) >= wanted && len(positions) < wanted+r.limit && h.orderAt(next).visible <= c.now {
			// Prefetch the next page, because another Read of the same size will need it.
			c.e.prefetch(r.q, h.pages[next])
		}
		positions = positions[:min(len(positions), wanted)]
		r.claimed = slices.Grow(r.claimed, len(positions))
		for _, i := range positions {
			s, err := c.fetch(r.q, p, i)
			if err != nil {
				return err
			}
			s.Ready, s.Visible, s.Epoch = s.Visible, r.until, c.e.head.Epoch
			s.Reads++
			c.set(r.q, p, i, s.Entry)
			r.claimed = append(r.claimed, s)
		}
	}
	return nil
}

// reservePage counts a page's segment against the result size limit, and reports whether
// it fits. The first page always fits. Counting whole segments limits the memory that the
// Read loads as well as its result.
func (r *readAttempt) reservePage(p *page) bool {
	if r.pages[p] || r.limit == 1 {
		return true
	}
	if r.pages == nil {
		r.pages = map[*page]bool{}
	} else if !r.bytes.Fits(p.size) {
		return false
	}
	r.pages[p] = true
	r.bytes.Add(p.size)
	return true
}

// visiblePositions returns the positions of the messages to read next from the heap's
// first page, in reading order. They are the visible messages of the heap's priority that
// come before any message of another page.
func (c *change) visiblePositions(h *pageHeap) []int {
	end := readOrder{visible: c.now, id: never}
	if t := h.orderAt(h.secondPos()); t.before(end) {
		end = t
	}
	p := h.pages[0]
	entries := p.entries
	positions, sorted, last := c.positions[:0], true, int64(0)
	for i := range entries {
		if en := &entries[i]; !en.Removed && int(en.Rank) == h.by && (readOrder{en.Visible, en.ID}).before(end) && !p.blockedAt(i) {
			positions, sorted, last = append(positions, i), sorted && last <= en.Visible, en.Visible
		}
	}
	if !sorted {
		slices.SortFunc(positions, func(i, j int) int { return cmp.Or(cmp.Compare(entries[i].Visible, entries[j].Visible), i-j) })
	}
	c.positions = positions
	return positions
}

// undo releases the messages of a Read whose caller was cancelled while the Read was being
// logged.
func (r *readAttempt) undo(c *change) error {
	for _, s := range r.claimed {
		if p, i := r.q.findLeased(s.Lease(r.q.Token)); p != nil {
			c.unread(r.q, p, i, 0)
		}
	}
	return nil
}
