package workload

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/internal/wait"
)

const (
	// steadyBacklog is how far the senders may run ahead of the consumer. Without a
	// bound the faster side would fill the disk, whatever the driver did.
	steadyBacklog = 10_000
	// groupLength is how many messages a group gets. Its name is never used again, so
	// anything that a queue keeps for a finished group adds up.
	groupLength = 10
)

// Steady is senders of single messages and a consumer, which run together as fast as they can.
type Steady struct {
	// Callers is the number of senders, and also that of the consumer's workers.
	Callers int
	Periods int
	Period  time.Duration
	// Groups puts every second message of each sender in an ordered group of that sender's.
	Groups bool
}

// Run tells observe after each period how many messages a second arrived in it.
func (load Steady) Run(ctx context.Context, s *Session, observe func(rate float64) error) error {
	run := &steadyRun{Session: s, room: make(chan struct{}, steadyBacklog), order: groupOrder{previous: map[int64]int64{}}}
	if load.Groups {
		var err error
		if run.grouper, err = As[Grouper](s.Queue); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.consume(ctx, load.Callers, run.handle) })
	group.Go(func() error { return run.sendAll(ctx, load.Callers) })
	group.Go(func() error {
		defer run.stopping.Store(true)
		for range load.Periods {
			start, before := time.Now(), s.arrived.Load()
			if err := cmp.Or(wait.For(ctx, load.Period), run.order.check()); err != nil {
				return err
			}
			if err := observe(float64(s.arrived.Load()-before) / time.Since(start).Seconds()); err != nil {
				return err
			}
		}
		return nil
	})
	_, err := s.measure(0, func() ([]time.Duration, error) { return nil, group.Wait() }) // for the profile
	return cmp.Or(err, run.order.check())
}

type steadyRun struct {
	*Session
	// grouper is nil in a run without groups.
	grouper Grouper
	order   groupOrder
	// room has an element for each message of the backlog.
	room              chan struct{}
	stopping, stopped atomic.Bool
}

// handle reports whether the message is the run's last.
func (r *steadyRun) handle(body []byte) bool {
	if r.grouper != nil {
		r.order.arrive(serialOf(body))
	}
	select {
	case <-r.room:
	default: // a duplicate, which the audit reports
	}
	return r.stopped.Load() && r.Outstanding() == 0
}

func (r *steadyRun) sendAll(ctx context.Context, callers int) error {
	senders, sending := errgroup.WithContext(ctx)
	for range callers {
		senders.Go(func() error { return r.sendUntilStopped(sending) })
	}
	if err := senders.Wait(); err != nil {
		return err
	}
	// Send one last message. The consumer checks stopped only after a message, and may
	// already have handled all the others.
	last := make([][]byte, 1)
	r.Issue(last)
	r.stopped.Store(true)
	return r.Queue.Send(ctx, last)
}

func (r *steadyRun) sendUntilStopped(ctx context.Context) (err error) {
	bodies := make([][]byte, 1)
	var group, previous int64
	for sent := 0; err == nil && !r.stopping.Load(); sent++ {
		select {
		case r.room <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		r.Issue(bodies)
		if r.grouper == nil || sent%2 == 1 {
			err = r.Queue.Send(ctx, bodies)
			continue
		}
		serial := serialOf(bodies[0])
		if sent%(2*groupLength) == 0 {
			group, previous = serial, 0
		}
		r.order.expect(serial, previous)
		previous = serial
		err = r.grouper.SendToGroup(ctx, uint64(group), bodies[0])
	}
	return err
}
