package datastore

import (
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// settleFunc settles the message at position i of page p. nth is the index of its lease in
// the request.
type settleFunc func(c *change, q *queue, p *page, i, nth int) error

// settle runs prepare, if it is not nil, then calls each for every lease that is still
// valid.
func (e *engine) settle(ctx context.Context, name string, leases []driver.Lease, prepare operation, each settleFunc) (driver.SettleResult, error) {
	held := make([]bool, len(leases))
	err := e.execute(ctx, func(c *change) error {
		q, err := c.queue(name)
		if err == nil && prepare != nil {
			err = prepare(c)
		}
		before := e.unwritten.bytes
		for nth := 0; err == nil && nth < len(leases); nth++ {
			p, i := q.findLeased(leases[nth])
			if held[nth] = p != nil; held[nth] {
				err = each(c, q, p, i, nth)
			}
		}
		if err == nil && e.unwritten.bytes > before {
			err = c.checkSpaceForCopies()
		}
		return err
	}, nil)
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: held}, nil
}

func (e *engine) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return e.settle(ctx, req.Queue, req.Leases, nil, func(c *change, q *queue, p *page, i, _ int) error {
		if req.HoldGroup {
			c.holdGroup(q, p, i)
		}
		c.remove(q, p, i)
		return nil
	})
}

func (e *engine) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	note := e.noteToStore(req.Note)
	return e.settle(ctx, req.Queue, req.Leases, nil, func(c *change, q *queue, p *page, i, _ int) error {
		en := p.entries[i]
		en.Visible = c.now + int64(req.Visibility)
		c.set(q, p, i, en)
		c.setNote(q, p, i, note)
		return nil
	})
}

func (e *engine) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	note := e.noteToStore(req.Note)
	return e.settle(ctx, req.Queue, req.Leases, nil, func(c *change, q *queue, p *page, i, _ int) error {
		// A follower has had no Read to undo.
		if !p.blockedAt(i) {
			c.unread(q, p, i, req.Delay)
			c.setNote(q, p, i, note)
		}
		return nil
	})
}

func (c *change) unread(q *queue, p *page, i int, delay time.Duration) {
	en := p.entries[i]
	en.Visible, en.Reads = en.Enqueued, max(en.Reads, 1)-1
	if delay > 0 {
		en.Visible = c.now + int64(delay)
	}
	c.set(q, p, i, en)
}

func (e *engine) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	checkBuffer := func(*change) error {
		if e.bufferFull() {
			return errBufferFull
		}
		return nil
	}
	return e.settle(ctx, req.Queue, req.Leases, checkBuffer, func(c *change, q *queue, p *page, i, _ int) error {
		s, err := c.fetch(q, p, i)
		if err != nil {
			return err
		}
		// Copy the frame, or one archived message would keep its whole segment in memory.
		s.Frame, s.Archived, s.Extra = slices.Clone(s.Frame), c.now, archivedExtra(s.Extra)
		c.archive(q, s)
		q.archivedOrMoved = true
		c.remove(q, p, i)
		return nil
	})
}

func (e *engine) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	var to *queue
	ids := make([]int64, len(req.Leases))
	find := func(c *change) (err error) {
		clear(ids) // An earlier attempt may have been rolled back.
		to, err = c.queueForSend(req.To, len(req.Messages))
		return err
	}
	res, err := e.settle(ctx, req.Queue, req.Leases, find, func(c *change, q *queue, p *page, i, nth int) error {
		if err := c.checkFormatFor(&req.Messages[nth]); err != nil {
			return err
		}
		ids[nth], _ = c.send(to, &req.Messages[nth])
		q.archivedOrMoved = true
		c.remove(q, p, i)
		return nil
	})
	if err == nil {
		res.IDs = ids
	}
	return res, err
}
