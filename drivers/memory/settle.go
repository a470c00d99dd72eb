package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

// settle calls change on each message whose lease is still valid.
func (s *store) settle(ctx context.Context, name string, leases []driver.Lease, change func(*queue, *message, instant)) (driver.SettleResult, error) {
	held := make([]bool, len(leases))
	err := s.withQueue(ctx, name, func(q *queue, now instant) {
		for i, l := range leases {
			if m := q.leased(l); m != nil {
				change(q, m, now)
				held[i] = true
			}
		}
	})
	return driver.SettleResult{Held: held}, err
}

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, now instant) {
		if req.HoldGroup {
			q.holdGroup(m, now)
		}
		q.remove(m, now)
	})
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, now instant) {
		q.remove(m, now)
		q.archive.add(m.toDriver(q.token), now.time())
	})
}

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, now instant) {
		if m.blocked() {
			m.visibleAt = now.add(req.Visibility)
			m.setNote(req.Note)
			return
		}
		q.unlink(m)
		m.visibleAt = now.add(req.Visibility)
		m.setNote(req.Note)
		q.hide(m)
	})
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, now instant) {
		if m.blocked() {
			return // A follower has had no Read to undo.
		}
		q.unlink(m)
		m.readCount = max(m.readCount-1, 0)
		m.setNote(req.Note)
		if req.Delay > 0 {
			m.visibleAt = now.add(req.Delay)
			q.hide(m)
		} else {
			m.visibleAt = m.enqueuedAt
			q.reinsert(m)
		}
	})
}

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	msgs, held, ids := copyIn(req.Messages), make([]bool, len(req.Leases)), make([]int64, len(req.Leases))
	err := s.withLock(ctx, func(now instant) error {
		from, to := s.queues[req.Queue], s.queues[req.To]
		if from == nil || to == nil {
			return driver.ErrNoQueue
		}
		from.catchUp(now)
		to.catchUp(now)
		for i, l := range req.Leases {
			if m := from.leased(l); m != nil {
				from.remove(m, now)
				ids[i], _ = to.send(msgs[i], &req.Messages[i], now)
				held[i] = true
			}
		}
		return nil
	})
	return driver.SettleResult{Held: held, IDs: ids}, err
}
