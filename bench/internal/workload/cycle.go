package workload

import (
	"context"
	"time"
)

// Cycle times callers that each send a message, and then read and delete one, so the queue stays short.
func (shape Shape) Cycle(ctx context.Context, s *Session, n int) (Sample, error) {
	taker, err := As[Taker](s.Queue)
	if err != nil {
		return Sample{}, err
	}
	ctx, stop := s.watch(ctx)
	defer stop()
	arrive := s.Arrive
	cycle := func(ctx context.Context, bodies [][]byte) error {
		s.Issue(bodies)
		err := s.Queue.Send(ctx, bodies)
		for left := len(bodies); left > 0 && err == nil; {
			var taken int
			if taken, err = taker.Take(ctx, left, arrive); err == nil {
				err = context.Cause(ctx)
			}
			left -= taken
		}
		return err
	}
	if _, err := shape.each(ctx, shape.warmUp(n), cycle); err != nil {
		return Sample{}, err
	}
	return s.measure(n, func() ([]time.Duration, error) { return shape.each(ctx, n, cycle) })
}

// FillAndDrain returns a workload that times sending a backlog and then reading and deleting it, as
// often as n needs. The backlog has a fixed size, since some queues slow down as they grow.
func (shape Shape) FillAndDrain(backlog int) Workload {
	return func(ctx context.Context, s *Session, n int) (Sample, error) {
		rounds := func(n, size int) (all []time.Duration, _ error) {
			for range n {
				sends, err := s.send(ctx, shape, size)
				if err != nil {
					return nil, err
				}
				takes, err := s.take(ctx, shape, size)
				if err != nil {
					return nil, err
				}
				all = append(append(all, sends...), takes...)
			}
			return all, nil
		}
		if _, err := rounds(1, shape.warmUp(backlog)); err != nil {
			return Sample{}, err
		}
		times := (n + backlog - 1) / backlog
		return s.measure(times*backlog, func() ([]time.Duration, error) { return rounds(times, backlog) })
	}
}
