package boltdriver

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Send never returns ErrNotStored, which would make the core retry. A failed commit
// may have reached the disk, and an error before the commit would only happen again.
func (s *store) Send(ctx context.Context, req driver.SendRequest) (res driver.SendResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		for _, out := range req.Messages {
			id, err := q.add(out, now)
			if err != nil {
				return err
			}
			res.IDs = append(res.IDs, id)
		}
		return nil
	}))
	return res, err
}
