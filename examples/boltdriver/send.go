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
		if req.Swap != nil {
			if err := q.swap(*req.Swap, now); err != nil {
				return err // errUnchanged if the record has another version
			}
			res.Swapped = true
		}
		if err := q.holdKeys(req.HoldKeys, now); err != nil {
			return err
		}
		for _, out := range req.Messages {
			id, duplicate, err := q.addUnlessDuplicate(out, now)
			if err != nil {
				return err
			}
			res.IDs, res.Duplicate = append(res.IDs, id), append(res.Duplicate, duplicate)
		}
		return nil
	}))
	return res, err
}
