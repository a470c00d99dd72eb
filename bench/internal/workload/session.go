package workload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/internal/wait"
)

// deliveryTimeout is how long a queue may deliver nothing before its messages count as lost.
const deliveryTimeout = 20 * time.Second

// Session is an open queue and the ledger of what went into it.
type Session struct {
	Ledger
	Cleanup
	Queue Queue
	// Profile, if set, covers the timed part of each run.
	Profile *Profile

	// hasFiller says that the queue holds messages from AddFiller or LeaseAll, which no run should read.
	hasFiller bool
}

// Open starts a session on a new queue.
func Open(ctx context.Context, open Opener, body Body) (*Session, error) {
	s := &Session{Ledger: Ledger{Body: body}}
	var err error
	if s.Queue, err = open(ctx, &s.Cleanup); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Sample is the timed part of one run.
type Sample struct {
	Messages int
	Elapsed  time.Duration
	// Latencies has one entry for each call, and none for a consumer.
	Latencies []time.Duration
	// Allocations are those of the whole process.
	Allocations uint64
	// CPU is set only by [Shape.SendAndTake].
	CPU CPU
}

// Rate is in messages a second.
func (s Sample) Rate() float64 { return float64(s.Messages) / s.Elapsed.Seconds() }

func (s *Session) measure(n int, work func() ([]time.Duration, error)) (Sample, error) {
	runtime.GC()
	if err := s.Profile.start(); err != nil {
		return Sample{}, err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	latencies, err := work()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return Sample{Messages: n, Elapsed: elapsed, Latencies: latencies, Allocations: after.Mallocs - before.Mallocs}, errors.Join(err, s.Profile.stop())
}

// Shape is how many goroutines call, and with how many messages at a time.
type Shape struct{ Callers, Batch int }

// each divides n messages among the callers, and returns how long each call took. Each
// call gets a slice with one element for each of its messages.
func (shape Shape) each(ctx context.Context, n int, call func(ctx context.Context, share [][]byte) error) ([]time.Duration, error) {
	latencies := make([]time.Duration, (n+shape.Batch-1)/shape.Batch)
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range shape.Callers {
		group.Go(func() error {
			// As in a server, each caller has a context of its own that can end.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			share := make([][]byte, shape.Batch)
			for i := int(next.Add(1) - 1); i < len(latencies); i = int(next.Add(1) - 1) {
				start := time.Now()
				if err := call(ctx, share[:min(shape.Batch, n-i*shape.Batch)]); err != nil {
					return err
				}
				latencies[i] = time.Since(start)
			}
			return nil
		})
	}
	return latencies, group.Wait()
}

// Bulk is the quickest way to move messages outside the timed part.
func (s *Session) Bulk() Shape { return Shape{Callers: 2, Batch: min(2000, (4<<20)/s.Body.Size)} }

func (s *Session) send(ctx context.Context, shape Shape, n int) ([]time.Duration, error) {
	return shape.each(ctx, n, func(ctx context.Context, bodies [][]byte) error {
		s.Issue(bodies)
		return s.Queue.Send(ctx, bodies)
	})
}

func (s *Session) take(ctx context.Context, shape Shape, n int) ([]time.Duration, error) {
	taker, err := As[Taker](s.Queue)
	if err != nil {
		return nil, err
	}
	return s.read(ctx, shape, n, taker.Take)
}

// read calls take until n messages have arrived.
func (s *Session) read(ctx context.Context, shape Shape, n int, take func(context.Context, int, func([]byte)) (int, error)) ([]time.Duration, error) {
	ctx, stop := s.watch(ctx)
	defer stop()
	arrive := s.Arrive
	latencies, err := shape.each(ctx, n, func(ctx context.Context, share [][]byte) error {
		for left := len(share); left > 0; {
			taken, err := take(ctx, left, arrive)
			if err != nil {
				return err
			}
			if left -= taken; taken == 0 {
				if err := wait.For(ctx, time.Millisecond); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return latencies, err
}

// watch returns a context that ends when messages stop arriving.
func (s *Session) watch(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for seen := s.arrived.Load(); wait.For(ctx, deliveryTimeout) == nil; seen = s.arrived.Load() {
			if s.arrived.Load() == seen {
				cancel(fmt.Errorf("%d messages did not arrive in %v", s.Outstanding(), deliveryTimeout))
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Load stores n messages that must arrive.
func (s *Session) Load(ctx context.Context, n int) error {
	if _, err := s.send(ctx, s.Bulk(), n); err != nil {
		return err
	}
	if analyzer, ok := s.Queue.(Analyzer); ok {
		return analyzer.Analyze(ctx)
	}
	return nil
}

// Drain takes every outstanding message.
func (s *Session) Drain(ctx context.Context) error {
	if _, err := s.take(ctx, s.Bulk(), s.Outstanding()); err != nil {
		return err
	}
	return s.Check()
}

// LeaseAll leaves every outstanding message in flight, which makes it filler.
func (s *Session) LeaseAll(ctx context.Context) error {
	leaser, err := As[Leaser](s.Queue)
	if err != nil {
		return err
	}
	s.hasFiller = true
	if _, err := s.read(ctx, s.Bulk(), s.Outstanding(), leaser.Lease); err != nil {
		return err
	}
	return s.Check()
}

// AddFiller passes n filler messages to store. They are not in the ledger, and no run
// should read them.
func (s *Session) AddFiller(ctx context.Context, n int, store func(context.Context, [][]byte) error) error {
	s.hasFiller = true
	serial := atomic.Int64{}
	serial.Store(1e11) // far above any that the ledger issues
	_, err := s.Bulk().each(ctx, n, func(ctx context.Context, bodies [][]byte) error {
		s.Body.Make(bodies, serial.Add(int64(s.Bulk().Batch)))
		return store(ctx, bodies)
	})
	return err
}

// AddBlocked stores one group of n filler messages, and leases its first.
func (s *Session) AddBlocked(ctx context.Context, n int) error {
	blocker, err := As[Blocker](s.Queue)
	if err != nil {
		return err
	}
	if err := s.AddFiller(ctx, n, blocker.SendToBlock); err != nil {
		return err
	}
	return blocker.Block(ctx)
}

// Audit checks that the outstanding messages are stored, and that the messages already
// taken are not. It marks outstanding messages as arrived, so the session can be used
// again only if there were none.
func (s *Session) Audit(ctx context.Context) error {
	lister, ok := s.Queue.(Lister)
	if !ok || s.hasFiller {
		if s.Outstanding() > 0 {
			return s.Drain(ctx)
		}
	} else if err := lister.List(ctx, s.Arrive); err != nil {
		return err
	}
	return s.Check()
}
