package jeus

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
)

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	cursor, busy := s.cursorOf(req.Queue)
	// On a server, to ask first would add round trips to each Read of a busy queue.
	if req.Tx == nil && (!busy || s.QueueLock == dialect.WriteLock) {
		if idle, err := s.isIdle(ctx, req.Queue); idle || err != nil {
			return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, err
		}
	}
	var c claim
	err := s.writeToQueue(ctx, writeOptions{tx: req.Tx}, req.Queue, func(s *session, q destination) (err error) {
		c, err = s.claim(ctx, q, cursor, req)
		return err
	})
	if err != nil || c.truncated {
		// Other Reads may have passed the rows that this one locked and left.
		s.rewinds.Add(1)
	}
	if err != nil {
		return driver.ReadResult{}, err
	}
	if len(c.rows) == 0 {
		s.cursors.Delete(req.Queue)
		return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, nil
	}
	s.cursors.Store(req.Queue, c.cursor)
	// A damaged message keeps its lease, which lets the next Read pass it.
	messages, damage := s.buildMessages(ctx, req.Queue, c.queue, c.rows, c.contents)
	if len(messages) == 0 {
		return driver.ReadResult{}, damage
	}
	return driver.ReadResult{Messages: messages, More: c.truncated || damage != nil}, nil
}

// isIdle reports that a queue has nothing to read, without a transaction or a lock.
func (s *store) isIdle(ctx context.Context, name string) (idle bool, err error) {
	err = s.readOnlyQueue(ctx, name, func(s *session, q destination) error {
		rows, err := s.queryDeliveries(ctx, selectVisible(q, 1, ""))
		idle = len(rows) == 0
		return err
	})
	return idle, err
}
