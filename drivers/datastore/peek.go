package datastore

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

// Peek runs through execute so that it never shows an uncommitted change. Only a listing of
// groups changes anything: it first makes the promotions that a Read would make.
func (e *engine) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if req.Archived {
		return e.peekArchive(ctx, req)
	}
	var (
		q     *queue
		found []format.StoredMessage
		res   driver.PeekResult
	)
	err := e.execute(ctx, func(c *change) (err error) {
		if q, err = e.queue(req.Queue); err != nil {
			return err
		}
		res.Now = time.Unix(0, c.now)
		switch {
		case req.List == driver.ListRecords:
			// The result has no Upkeep, because catchUp and checkpoints do that work.
			res.Records = q.listNamed(req.Name)
		case req.List == driver.ListKeys:
			res.Keys, res.Next = q.keys.List(req.AfterName, req.Max, c.now, q.wasRead)
		case req.List == driver.ListGroups:
			c.catchUp(q)
			res.Groups, res.Next = q.groups.List(req.AfterName, req.Max)
		case req.Exact:
			found, err = c.peekExact(q, req.After+1)
		default:
			found, err = c.peek(q, req.After, req.Max)
		}
		return err
	}, nil)
	if err != nil {
		return driver.PeekResult{}, err
	}
	res.Messages = format.Messages(found, q.Token)
	return res, nil
}

func (c *change) peekExact(q *queue, id int64) ([]format.StoredMessage, error) {
	p, i := q.find(id)
	if p == nil {
		return nil, nil
	}
	s, err := c.fetch(q, p, i)
	return []format.StoredMessage{s}, err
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
