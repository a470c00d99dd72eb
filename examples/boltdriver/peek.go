package boltdriver

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	switch req.List {
	case driver.ListRecords:
		return s.listRecords(ctx, req)
	case driver.ListKeys:
		return s.listKeys(ctx, req)
	case driver.ListGroups:
		return s.listGroups(ctx, req)
	default:
		return s.peekMessages(ctx, req)
	}
}

func (s *store) peekMessages(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.view(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		res.Now = now
		c := q.queued.Cursor()
		if req.Archived {
			c = q.archive.Cursor()
		}
		size := 0
		// If After+1 overflows, its key sorts after every ID, so the page is correctly empty.
		key, data := c.Seek(idKey(max(req.After, 0) + 1))
		for ; key != nil && len(res.Messages) < req.Max && size < driver.ResultBytes; key, data = c.Next() {
			m, err := decode[state](data)
			if err != nil {
				return err
			}
			if req.Exact && m.ID != req.After+1 {
				break
			}
			msg, err := q.message(m)
			if err != nil {
				return err
			}
			res.Messages = append(res.Messages, msg)
			size += len(msg.Body)
		}
		return nil
	}))
	return res, err
}
