package workload

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Workload times the sending or reading of n messages. The caller audits the session afterwards.
type Workload func(ctx context.Context, s *Session, n int) (Sample, error)

// warmUp is enough messages to open every connection and prepare its statements.
func (shape Shape) warmUp(n int) int { return max(2*shape.Callers*shape.Batch, n/20) }

// Send times sending.
func (shape Shape) Send(ctx context.Context, s *Session, n int) (Sample, error) {
	if _, err := s.send(ctx, shape, shape.warmUp(n)); err != nil {
		return Sample{}, err
	}
	return s.measure(n, func() ([]time.Duration, error) { return s.send(ctx, shape, n) })
}

// SendBesideIdle times sending while the client's other consumers wait. They run only
// meanwhile, so that they do not slow the runs of the other contender.
func (shape Shape) SendBesideIdle(ctx context.Context, s *Session, n int) (sample Sample, err error) {
	idler, err := As[Idler](s.Queue)
	if err != nil {
		return Sample{}, err
	}
	err = idler.BesideIdle(ctx, func() (err error) {
		sample, err = shape.Send(ctx, s, n)
		return err
	})
	return sample, err
}

// SendAndClose times sending and then closing the store, which is when a
// buffered queue has written everything.
func (shape Shape) SendAndClose(ctx context.Context, s *Session, n int) (Sample, error) {
	store, err := As[Reopener](s.Queue)
	if err != nil {
		return Sample{}, err
	}
	sample, err := s.measure(n, func() ([]time.Duration, error) {
		latencies, err := s.send(ctx, shape, n)
		return latencies, errors.Join(err, store.Shut())
	})
	if err != nil {
		return Sample{}, err
	}
	return sample, store.Reopen(ctx)
}

// Take times reading and deleting.
func (shape Shape) Take(ctx context.Context, s *Session, n int) (Sample, error) {
	return shape.takeAfter(ctx, s, shape.warmUp(n), n)
}

// TakeWholeBatches is Take for a row in which one read may last seconds. It rounds n and the
// warm-up down to whole batches, so the shortest run is a single read with no warm-up.
func (shape Shape) TakeWholeBatches(ctx context.Context, s *Session, n int) (Sample, error) {
	calls := max(1, n/shape.Batch)
	return shape.takeAfter(ctx, s, calls/20*shape.Batch, calls*shape.Batch)
}

func (shape Shape) takeAfter(ctx context.Context, s *Session, warmUp, n int) (Sample, error) {
	if err := s.Load(ctx, warmUp+n); err != nil {
		return Sample{}, err
	}
	if _, err := s.take(ctx, shape, warmUp); err != nil {
		return Sample{}, err
	}
	return s.measure(n, func() ([]time.Duration, error) { return s.take(ctx, shape, n) })
}

// SendAndTake times sending and then reading and deleting, and measures the CPU time of it all.
func (shape Shape) SendAndTake(ctx context.Context, s *Session, n int) (Sample, error) {
	meter, err := As[CPUMeter](s.Queue)
	if err != nil {
		return Sample{}, err
	}
	pass := func(n int) ([]time.Duration, error) {
		if _, err := s.send(ctx, shape, n); err != nil {
			return nil, err
		}
		return s.take(ctx, shape, n)
	}
	if _, err := pass(shape.warmUp(n)); err != nil {
		return Sample{}, err
	}
	before, err := meter.CPU()
	if err != nil {
		return Sample{}, err
	}
	sample, err := s.measure(n, func() ([]time.Duration, error) { return pass(n) })
	if err != nil {
		return Sample{}, err
	}
	after, err := meter.CPU()
	sample.CPU = CPU{Server: after.Server - before.Server, Client: after.Client - before.Client}
	return sample, err
}

// ReopenAndTake times opening a store that holds a backlog, and draining it.
func (shape Shape) ReopenAndTake(ctx context.Context, s *Session, n int) (Sample, error) {
	store, err := As[Reopener](s.Queue)
	if err != nil {
		return Sample{}, err
	}
	if err := errors.Join(s.Load(ctx, n), store.Shut()); err != nil {
		return Sample{}, err
	}
	return s.measure(n, func() ([]time.Duration, error) {
		if err := store.Reopen(ctx); err != nil {
			return nil, err
		}
		return s.take(ctx, shape, n)
	})
}

// Consume times a consumer whose handler does nothing, from its first message
// until it has stopped with the last one acknowledged.
func (shape Shape) Consume(ctx context.Context, s *Session, n int) (Sample, error) {
	if err := s.Load(ctx, n); err != nil {
		return Sample{}, err
	}
	var startUp time.Duration
	sample, err := s.measure(n, func() ([]time.Duration, error) {
		start := time.Now()
		first := sync.OnceFunc(func() { startUp = time.Since(start) })
		return nil, s.consume(ctx, shape.Callers, func([]byte) bool {
			first()
			return s.Outstanding() == 0
		})
	})
	sample.Elapsed -= startUp
	return sample, err
}

// consume runs a consumer, calls done after each message, and stops when done returns true.
func (s *Session) consume(ctx context.Context, workers int, done func(body []byte) bool) error {
	consumer, err := As[Consumer](s.Queue)
	if err != nil {
		return err
	}
	watched, unwatch := s.watch(ctx)
	defer unwatch()
	running, stop := context.WithCancel(watched)
	defer stop()
	err = consumer.Consume(running, workers, func(body []byte) {
		if s.Arrive(body); done(body) {
			stop()
		}
	})
	return errors.Join(err, context.Cause(watched))
}
