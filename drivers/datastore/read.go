package datastore

import (
	"cmp"
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// callBytes bounds the segments that one Read or Peek draws on, and with them
// its result.
const callBytes = driver.ResultBytes

func (e *engine) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	var r reading
	err := e.do(ctx, func(c *change) (err error) {
		r = reading{limit: req.Max, until: c.now + int64(req.Visibility)}
		if r.q, err = e.queue(req.Queue); err != nil {
			return err
		}
		return r.claim(c)
	}, r.abandon)
	if err != nil || len(r.claimed) == 0 {
		return driver.ReadResult{}, err
	}
	return driver.ReadResult{Messages: format.Messages(r.claimed, r.q.Token), More: r.more}, nil
}

// reading is one try at a Read.
type reading struct {
	q       *queue
	limit   int
	until   int64
	claimed []format.Stored
	more    bool
	// pages are those drawn on, and bytes their size.
	pages map[*page]bool
	bytes int
}

func (r *reading) claim(c *change) error {
	for lane := 0; lane < format.Lanes && len(r.claimed) < r.limit; {
		r.q.refresh(c.now)
		h := &r.q.heaps[lane]
		if h.turn(0).visible > c.now {
			lane++
			continue
		}
		p := h.pages[0]
		if !r.draw(p) {
			r.more = true
			return nil
		}
		places := c.due(h)
		wanted := r.limit - len(r.claimed)
		if next := h.second(); len(places) >= wanted && len(places) < wanted+r.limit && h.turn(next).visible <= c.now {
			// Another Read like this one will need the next page.
			c.e.readAhead(r.q, h.pages[next])
		}
		places = places[:min(len(places), wanted)]
		r.claimed = slices.Grow(r.claimed, len(places))
		for _, i := range places {
			s, err := c.fetch(r.q, p, i)
			if err != nil {
				return err
			}
			s.Visible, s.Epoch = r.until, c.e.head.Epoch
			s.Reads++
			c.set(r.q, p, i, s.Entry)
			r.claimed = append(r.claimed, s)
		}
	}
	return nil
}

// draw reports whether the Read can afford a page.
func (r *reading) draw(p *page) bool {
	if r.pages[p] || r.limit == 1 {
		return true
	}
	if r.pages == nil {
		r.pages = map[*page]bool{}
	} else if r.bytes+p.size > callBytes {
		return false
	}
	r.pages[p] = true
	r.bytes += p.size
	return true
}

// due returns, in reading order, the places of the visible messages of a
// lane's first page that come before any other page's.
func (c *change) due(h *pageHeap) []int {
	end := turn{visible: c.now, id: never}
	if t := h.turn(h.second()); t.before(end) {
		end = t
	}
	entries := h.pages[0].entries
	places, sorted, last := c.places[:0], true, int64(0)
	for i := range entries {
		if en := &entries[i]; !en.Gone && int(en.Lane) == h.by && (turn{en.Visible, en.ID}).before(end) {
			places, sorted, last = append(places, i), sorted && last <= en.Visible, en.Visible
		}
	}
	if !sorted {
		slices.SortFunc(places, func(i, j int) int { return cmp.Or(cmp.Compare(entries[i].Visible, entries[j].Visible), i-j) })
	}
	c.places = places
	return places
}

// abandon undoes a Read whose caller left while it was being logged.
func (r *reading) abandon(c *change) error {
	for _, s := range r.claimed {
		if p, i := r.q.held(s.Lease(r.q.Token)); p != nil {
			c.unread(r.q, p, i)
		}
	}
	return nil
}
