package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

var errStuck = errors.New("no progress")

func (s *supervisor) await(ctx context.Context, what string, done func() bool) error {
	return s.awaitWhile(ctx, what, func() int {
		t := s.ledger.tally()
		return t.acknowledged + t.settled
	}, done)
}

// awaitWhile waits until done returns true. It fails if progress stays the same for
// progressTimeout, or if a worker crashes unexpectedly.
func (s *supervisor) awaitWhile(ctx context.Context, what string, progress func() int, done func() bool) error {
	last, changed := progress(), time.Now()
	for poll := time.Millisecond; ; poll = min(poll*5/4, 25*time.Millisecond) {
		if err := s.checkAlive(); err != nil {
			return err
		}
		if done() {
			return nil
		}
		if p := progress(); p != last {
			last, changed = p, time.Now()
		}
		err := wait.For(ctx, poll)
		if err != nil {
			err = context.Cause(ctx)
		} else if time.Since(changed) > progressTimeout {
			err = fmt.Errorf("%w for %v", errStuck, progressTimeout)
		}
		if err != nil {
			return fmt.Errorf("waiting for %s: %w (the last call to fail said: %s)", what, err, s.ledger.tally().lastError)
		}
	}
}

func (s *supervisor) checkAlive() error {
	for slot, h := range s.workers {
		if death := h.crash(); death != nil {
			if err := s.ignoreKnownCrash(h, death); err != nil {
				return err
			}
			if err := s.startWorker(slot); err != nil {
				return err
			}
		}
	}
	return nil
}

// pause sleeps for a random time between least and most, determined by the seed.
func (s *supervisor) pause(ctx context.Context, least, most time.Duration) error {
	return wait.For(ctx, least+time.Duration(s.rng.Int64N(int64(most-least))))
}
