package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A releasedSpec is a spec as the last release's worker spells it. That worker takes the same
// orders as today's, makes the same batches for directQueue, and reports the same events.
type releasedSpec struct {
	Role             role
	URL              string
	Workload         workload
	Visibility       time.Duration
	Unruly, Abandons bool
	Dice             uint64
}

// deploy runs a worker of the last release beside today's, on directQueue. It must send and
// delete messages, and is then stopped or killed.
func (s *supervisor) deploy(ctx context.Context) (err error) {
	killed := s.rng.IntN(2) == 0
	var deletedAt atomic.Int64
	old := s.newWorkerProcess(doesBoth, 0, sentTo(directQueue))
	old.process, err = startCommand([]string{s.releasedWorker}, releasedSpec{
		Role: doesBoth, URL: s.store.releasedURL, Workload: workload{Seed: s.seed, Delay: s.workload.Delay},
		Visibility: s.visibility, Unruly: s.cancelsAndReleases, Abandons: s.abandons, Dice: s.rng.Uint64(),
	}, func(e event) {
		s.ledger.record(e)
		if e.Call == callDelete && e.Outcome == succeeded {
			deletedAt.Store(e.Start)
		}
		old.note(e)
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.kill()) }()
	s.feeders.Go(func() { s.feed(old) })

	supply := s.supply(directQueue)
	awaitWork := func() error {
		since := now()
		err := s.awaitWhile(ctx, "the last release's worker to send and delete", func() int { return 0 }, func() bool {
			if supply(old) {
				s.tellAll(wakeReaders)
			}
			return old.crash() != nil || old.calls.sentSince(since) && deletedAt.Load() > since
		})
		return errors.Join(err, old.crash())
	}
	if err := awaitWork(); err != nil {
		return err
	}
	if err := s.last(ctx, 100*time.Millisecond, s.visibility); err != nil {
		return err
	}
	if err := awaitWork(); err != nil || killed {
		return err
	}
	return old.stop(ctx)
}
