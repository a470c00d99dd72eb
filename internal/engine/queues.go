package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/waitlist"
	"github.com/oneq-go/queue/internal/limits"
)

// Create makes a queue unless it exists.
func (s Session) Create(ctx context.Context, req driver.CreateRequest) error {
	_, err := callStore(ctx, s, "create", func() (res driver.CreateResult, err error) {
		if err := CheckPortable("queue", req.Queue); err != nil {
			return res, err
		}
		if req.Shards < 0 || req.Shards > limits.Shards {
			return res, fmt.Errorf("%w: shards is %d, and must be from 1 to %d", driver.ErrInvalid, req.Shards, limits.Shards)
		}
		if res, err = s.driver.Create(ctx, req); err != nil {
			err = fmt.Errorf("queue %q: %w", req.Queue, err)
		}
		s.states.outdate(req.Queue)
		return res, err
	})
	return err
}

// List returns every queue, sorted by name.
func (s Session) List(ctx context.Context) ([]driver.QueueInfo, error) {
	res, err := callStore(ctx, s, "list", func() (driver.ListResult, error) { return s.driver.List(ctx, driver.ListRequest{}) })
	return slices.SortedFunc(slices.Values(res.Queues), func(a, b driver.QueueInfo) int { return cmp.Compare(a.Name, b.Name) }), err
}

// Drop removes a queue, and wakes its waiting Reads so that they learn of it.
func (s Session) Drop(ctx context.Context, name string) error {
	q := s.Queue(name)
	_, err := CallOutsideTx(ctx, &q, "drop", func() (driver.DropResult, error) {
		return s.driver.Drop(ctx, driver.DropRequest{Queue: name})
	})
	if err == nil {
		s.states.forget(name)
		s.waiting.Wake(name, waitlist.Everyone)
	}
	return err
}

// Flush makes durable all that a buffered store has accepted.
func (s Session) Flush(ctx context.Context) error {
	_, err := callStore(ctx, s, "flush", func() (driver.FlushResult, error) { return s.driver.Flush(ctx, driver.FlushRequest{}) })
	return err
}

// Metrics measures the queue.
func (q *Queue) Metrics(ctx context.Context) (driver.MetricsResult, error) {
	return CallOutsideTx(ctx, q, "metrics", func() (driver.MetricsResult, error) {
		return q.driver.Metrics(ctx, driver.MetricsRequest{Queue: q.Name})
	})
}
