package workload

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/bench/internal/precise"
)

// OpenLoop is single sends on a fixed schedule, with a consumer beside them. Each send has
// its own goroutine, so a slow queue cannot reduce the load that it is offered.
type OpenLoop struct {
	// Rate is in messages a second.
	Rate float64
	// The messages that are due in the WarmUp are not timed, and those due in the Length after it are.
	WarmUp, Length time.Duration
	Workers        int
}

// Run returns the time of each message from when its send was due to the start of its handler.
// A sender that falls behind the schedule thus adds to the latency, and cannot hide it.
func (o OpenLoop) Run(ctx context.Context, s *Session) ([]time.Duration, error) {
	warmUp, timed := int(o.Rate*o.WarmUp.Seconds()), max(1, int(o.Rate*o.Length.Seconds()))
	n := warmUp + timed

	// The schedule starts once the consumer has shown that it runs, by handling one message.
	if _, err := s.send(ctx, Shape{Callers: 1, Batch: 1}, 1); err != nil {
		return nil, err
	}
	first := s.issued.Load() + 1
	running := make(chan struct{})
	var handled atomic.Int64
	epoch := time.Now()
	due, started := make([]time.Duration, n), make([]atomic.Int64, n) // both count from the epoch

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return s.consume(ctx, o.Workers, func(body []byte) bool {
			// The audit reports a message that is not of this run.
			if i := serialOf(body) - first; i >= 0 && i < int64(n) {
				started[i].Store(int64(time.Since(epoch)))
			}
			count := handled.Add(1)
			if count == 1 {
				close(running)
			}
			return count > int64(n)
		})
	})
	group.Go(func() error {
		select {
		case <-running:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		timer, err := precise.NewTimer()
		if err != nil {
			return err
		}
		defer timer.Close()
		start := time.Since(epoch)
		for i := 0; i < n && ctx.Err() == nil; i++ {
			bodies := make([][]byte, 1)
			s.Issue(bodies)
			due[i] = start + time.Duration(float64(i)/o.Rate*float64(time.Second))
			if err := timer.SleepUntil(epoch.Add(due[i])); err != nil {
				return err
			}
			group.Go(func() error { return s.Queue.Send(ctx, bodies) })
		}
		return context.Cause(ctx)
	})
	if _, err := s.measure(0, func() ([]time.Duration, error) { return nil, group.Wait() }); err != nil { // for the profile
		return nil, err
	}
	latencies := make([]time.Duration, timed)
	for i := range latencies {
		latencies[i] = time.Duration(started[warmUp+i].Load()) - due[warmUp+i]
	}
	return latencies, nil
}
