package workload

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/internal/wait"
)

// steadyBacklog is how far the senders may run ahead of the consumer. Without a
// bound the faster side would fill the disk, whatever the driver did.
const steadyBacklog = 10_000

// Steady runs senders and a consumer together, and after each of the periods
// tells observe how many messages a second arrived in it.
func (shape Shape) Steady(ctx context.Context, s *Session, periods int, period time.Duration, observe func(rate float64) error) error {
	room := make(chan struct{}, steadyBacklog)
	var stopping, stopped atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	send := func(ctx context.Context, bodies [][]byte) error {
		select {
		case room <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		return s.Queue.Send(ctx, bodies)
	}

	group.Go(func() error {
		return s.consume(ctx, shape.Callers, func() bool {
			select {
			case <-room:
			default: // a duplicate, which the audit reports
			}
			return stopped.Load() && s.Outstanding() == 0
		})
	})
	group.Go(func() error {
		senders, sending := errgroup.WithContext(ctx)
		for range shape.Callers {
			senders.Go(func() (err error) {
				for bodies := make([][]byte, 1); err == nil && !stopping.Load(); {
					s.Issue(bodies)
					err = send(sending, bodies)
				}
				return err
			})
		}
		if err := senders.Wait(); err != nil {
			return err
		}
		// Send one last message. The consumer checks stopped only after a message, and may
		// already have handled all the others.
		last := make([][]byte, 1)
		s.Issue(last)
		stopped.Store(true)
		return send(ctx, last)
	})
	group.Go(func() error {
		defer stopping.Store(true)
		for range periods {
			start, before := time.Now(), s.arrived.Load()
			if err := wait.For(ctx, period); err != nil {
				return err
			}
			if err := observe(float64(s.arrived.Load()-before) / time.Since(start).Seconds()); err != nil {
				return err
			}
		}
		return nil
	})
	_, err := s.measure(0, func() ([]time.Duration, error) { return nil, group.Wait() }) // for the profile
	return err
}
