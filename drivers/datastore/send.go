package datastore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
)

func (e *engine) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	name, msgs := req.Queue, req.Messages
	var sums [][sha256.Size]byte
	if e.DedupCacheSize > 0 {
		sums = make([][sha256.Size]byte, len(msgs))
		for i := range msgs {
			sums[i] = sha256.Sum256(msgs[i].Body)
		}
	}
	ids, size := make([]int64, len(msgs)), framesBound(msgs)
	err := e.execute(ctx, func(c *change) error {
		q, err := c.queueForSend(name, len(msgs))
		if err != nil {
			return err
		}
		if err := c.checkSpaceForSend(size); err != nil {
			return err
		}
		c.growLog(size)
		for i := range msgs {
			if sums == nil {
				ids[i] = c.add(q, &msgs[i])
				continue
			}
			// The dedup cache needs no rollback: it exists only in buffered mode, where
			// nothing can fail from here on.
			var seen bool
			if ids[i], seen = q.dedup.Get(sums[i]); !seen {
				ids[i] = c.add(q, &msgs[i])
				q.dedup.Add(sums[i], ids[i])
			}
		}
		return nil
	}, nil)
	if err != nil {
		return driver.SendResult{}, sendError(err)
	}
	return driver.SendResult{IDs: ids}, nil
}

// queueForSend returns the named queue, if it can take n more messages.
func (c *change) queueForSend(name string, n int) (*queue, error) {
	q, err := c.e.queue(name)
	if err != nil {
		return nil, err
	}
	return q, c.checkCapacity(q, n)
}

// sendError adds [driver.ErrNotStored] to the errors that occur before any of the messages
// is written.
func sendError(err error) error {
	if errors.Is(err, errBufferFull) || errors.Is(err, diskstore.ErrFull) {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return err
}
