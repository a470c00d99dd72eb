package jeus

import (
	"context"
	"errors"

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
	check, write := req.Tx == nil && !busy, s.write
	if req.Tx == nil && busy && s.QueueLock == dialect.WriteLock {
		// On SQLite, skip it only in a backlog, since the write lock may be held for long.
		if check = sc.rowsRead.Load() < backlogRows; !check {
			write = s.writeInBacklog
		}
	}
	if check {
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
	err := write(ctx, writeOptions{tx: req.Tx, queues: []string{req.Queue}}, func(s *session, queues destinations) error {
		q, err := queues.get(req.Queue)
		if err == nil {
			c, err = s.claim(ctx, q, sc, req)
		}
		return err
	})
	if errors.Is(err, errWriteLockBusy) {
		return s.Read(ctx, req)
	}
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
	s.cursors.add(req.Queue).rowsRead.Add(int64(len(c.rows)))
	// A damaged message stays leased, so that the next Read skips it.
	messages, damage := s.buildMessages(ctx, req.Queue, c.queue, c.rows, c.contents)
	if len(messages) == 0 {
		return driver.ReadResult{}, damage
	}
	return driver.ReadResult{Messages: messages, More: c.truncated || damage != nil}, nil
}

// writeInBacklog is write for a Read on SQLite that has not checked for an empty queue. That
// check costs more than its queries: it takes a second connection, so the writers alternate
// between two, and a connection drops its page cache whenever the other has written.
//
// The queue may be empty after all, and then the Read must not wait for another
// transaction. So the wait for the lock is short, and after any failure the queue no
// longer counts as busy.
func (s *store) writeInBacklog(ctx context.Context, opts writeOptions, work func(*session, destinations) error) error {
	err := s.writeUnlessBusy(ctx, opts, timeSlice, work)
	if err != nil {
		s.cursors.remove(opts.queues[0])
	}
	return err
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
