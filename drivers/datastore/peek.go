package datastore

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

// Peek changes nothing, but runs through execute so that it never shows an uncommitted
// change.
func (e *engine) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if req.Archived {
		return e.peekArchive(ctx, req)
	}
	var (
		q     *queue
		found []format.StoredMessage
		now   int64
	)
	err := e.execute(ctx, func(c *change) (err error) {
		if q, err = e.queue(req.Queue); err == nil {
			found, err = c.peek(q, req.After, req.Max)
		}
		now = c.now
		return err
	}, nil)
	if err != nil {
		return driver.PeekResult{}, err
	}
	return driver.PeekResult{Messages: format.Messages(found, q.Token), Now: time.Unix(0, now)}, nil
}

func (c *change) peek(q *queue, after int64, limit int) ([]format.StoredMessage, error) {
	var found []format.StoredMessage
	var bytes sizecut.Total
	for _, p := range q.pages[max(q.pageOf(after), 0):] {
		if len(found) == limit || len(found) > 0 && !bytes.Fits(p.size) {
			break
		}
		if p.live == 0 {
			continue
		}
		bytes.Add(p.size)
		for i, _ := p.seek(after); i < len(p.entries) && len(found) < limit; i++ {
			if en := &p.entries[i]; en.Removed || en.ID == after {
				continue
			}
			s, err := c.fetch(q, p, i)
			if err != nil {
				return nil, err
			}
			found = append(found, s)
		}
	}
	return found, nil
}
