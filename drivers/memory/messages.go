package memory

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// A stored body or header map never changes, so copies are made outside the
// lock: on the way in by adopt, and on the way out by detach.

func adopt(msgs []driver.Outgoing) []driver.Outgoing {
	msgs = slices.Clone(msgs)
	for i, m := range msgs {
		msgs[i].Body, msgs[i].Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
	}
	return msgs
}

func detach(msgs []driver.Message) {
	for i, m := range msgs {
		msgs[i].Body, msgs[i].Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
	}
}

func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	msgs, ids := adopt(req.Messages), make([]int64, len(req.Messages))
	err := s.with(ctx, req.Queue, func(q *queue, now time.Time) {
		for i, m := range msgs {
			ids[i] = q.add(m, now)
		}
	})
	return driver.SendResult{IDs: ids}, err
}

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (res driver.ReadResult, err error) {
	err = s.with(ctx, req.Queue, func(q *queue, now time.Time) {
		res.Messages = make([]driver.Message, min(req.Max, q.visible()))
		for i := range res.Messages {
			m := q.next()
			q.unplace(m)
			m.ReadCount++
			m.VisibleAt = now.Add(req.Visibility)
			q.place(m, now)
			res.Messages[i] = m.Message
		}
	})
	detach(res.Messages)
	return res, err
}

// settle calls change on each message whose lease holds.
func (s *store) settle(ctx context.Context, name string, leases []driver.Lease, change func(*queue, *message, time.Time)) (driver.SettleResult, error) {
	held := make([]bool, len(leases))
	err := s.with(ctx, name, func(q *queue, now time.Time) {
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
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, _ time.Time) { q.remove(m) })
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, now time.Time) {
		q.remove(m)
		m.ArchivedAt = now
		q.archive.add(m.Message)
	})
}

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, now time.Time) {
		q.unplace(m)
		m.VisibleAt = now.Add(req.Visibility)
		q.place(m, now)
	})
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m *message, _ time.Time) {
		q.unplace(m)
		m.ReadCount--
		m.VisibleAt = m.EnqueuedAt
		q.putBack(m)
	})
}

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	msgs, held := adopt(req.Messages), make([]bool, len(req.Leases))
	err := s.locked(ctx, func(now time.Time) error {
		from, to := s.queues[req.Queue], s.queues[req.To]
		if from == nil || to == nil {
			return driver.ErrNoQueue
		}
		to.reveal(now)
		for i, l := range req.Leases {
			if m := from.leased(l); m != nil {
				from.remove(m)
				to.add(msgs[i], now)
				held[i] = true
			}
		}
		return nil
	})
	return driver.SettleResult{Held: held}, err
}

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.with(ctx, req.Queue, func(q *queue, now time.Time) {
		if res.Now = now; req.Archived {
			res.Messages = q.archive.page(req.After, req.Max)
		} else {
			res.Messages = q.byID.page(req.After, req.Max)
		}
	})
	detach(res.Messages)
	return res, err
}

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (res driver.PurgeResult, err error) {
	err = s.with(ctx, req.Queue, func(q *queue, _ time.Time) {
		res.Removed = int64(q.byID.live)
		q.backlog = backlog{}
	})
	return res, err
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (res driver.PruneArchiveResult, err error) {
	err = s.with(ctx, req.Queue, func(q *queue, now time.Time) { res.Removed = q.archive.prune(now.Add(-req.OlderThan)) })
	return res, err
}

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (res driver.MetricsResult, err error) {
	err = s.with(ctx, req.Queue, func(q *queue, now time.Time) { res = q.measure(now) })
	return res, err
}
