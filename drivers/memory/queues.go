package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return driver.CreateResult{}, s.withLock(ctx, func(now instant) error {
		if s.queues[req.Queue] == nil {
			s.queues[req.Queue] = newQueue(now)
		}
		return nil
	})
}

func (s *store) List(ctx context.Context, _ driver.ListRequest) (res driver.ListResult, err error) {
	err = s.withLock(ctx, func(instant) error {
		for name, q := range s.queues {
			res.Queues = append(res.Queues, driver.QueueInfo{Name: name, CreatedAt: q.createdAt})
		}
		return nil
	})
	return res, err
}

func (s *store) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return driver.DropResult{}, s.withQueue(ctx, req.Queue, func(q *queue, _ instant) {
		s.unsubscribe(q)
		delete(s.queues, req.Queue)
	})
}
