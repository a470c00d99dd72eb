package jeus

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
)

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	if err := s.side.BeforeRead(ctx, req.Queue, req.Tx); err != nil {
		return driver.ReadResult{}, err
	}
	sc, busy := s.cursors.get(req.Queue)
	// Check for an empty queue first, which needs no lock. On a server, skip the check
	// while the queue is busy, because it would add round trips to every Read.
	if req.Tx == nil && (!busy || s.QueueLock == dialect.WriteLock) {
		if idle, err := s.isIdle(ctx, req.Queue); idle || err != nil {
			return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, err
		}
	}
	if !s.KeepsDeadRows || req.Tx != nil {
		sc = nil
	} else if !busy {
		// The cursor must be registered before the search, so that an Unread
		// during the search can rewind it.
		sc = s.cursors.add(req.Queue)
	}
	var c claim
	err := s.writeToQueue(ctx, writeOptions{tx: req.Tx}, req.Queue, func(s *session, q destination) (err error) {
		c, err = s.claim(ctx, q, sc, req)
		return err
	})
	if err != nil || c.truncated {
		// This Read locked rows and did not lease them, and other Reads may have moved
		// the cursor past those rows.
		s.cursors.rewind(req.Queue)
	}
	if err != nil {
		if !busy {
			// The queue may not exist, and then nothing else would remove the cursor.
			s.cursors.remove(req.Queue)
		}
		return driver.ReadResult{}, err
	}
	if len(c.rows) == 0 {
		s.cursors.remove(req.Queue)
		return driver.ReadResult{PollID: s.poller.ID(req.Queue)}, nil
	}
	if sc != nil {
		sc.advance(c)
	}
	s.cursors.add(req.Queue)
	// A damaged message stays leased, so that the next Read skips it.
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
