package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// awaitRecovery waits until every call that was under way has returned, and
// every worker has made new calls that succeeded.
func (s *supervisor) awaitRecovery(ctx context.Context) error {
	defer s.timeRecovery(time.Now())
	return s.awaitCallers(ctx, "a worker to recover without a restart", nil)
}

// awaitNoFailures repeats awaitRecovery until a round passes with no failed call. A
// single round is not enough, since a pool may hold both dead and working connections.
func (s *supervisor) awaitNoFailures(ctx context.Context) error {
	began := time.Now()
	defer s.timeRecovery(began)
	for {
		before := s.ledger.tally()
		if err := s.awaitRecovery(ctx); err != nil {
			return err
		}
		after := s.ledger.tally()
		if after.failed == before.failed {
			return nil
		}
		if time.Since(began) > progressTimeout {
			return fmt.Errorf("calls still fail after %v (the last said: %s)", progressTimeout, after.lastError)
		}
	}
}

func (s *supervisor) timeRecovery(began time.Time) {
	s.slowestRecovery = max(s.slowestRecovery, time.Since(began))
}

// awaitCallers waits until every worker has made new calls that succeeded. See
// [progress.workedSince].
func (s *supervisor) awaitCallers(ctx context.Context, what string, hold *event) error {
	since := now()
	s.faultEndedAt.Store(since)
	s.tellAll(wakeReaders)
	for slot := range s.workers {
		var behind error
		err := s.awaitWorker(ctx, slot, what, func(h *workerProcess) bool {
			behind = h.calls.workedSince(since, hold)
			return behind == nil
		})
		if err != nil {
			return errors.Join(behind, err)
		}
	}
	return nil
}

// awaitWorker waits until done is true for the worker in the slot. The progress of
// other workers does not extend the timeout. If the worker is stuck, the error
// includes the server's open transactions, and every worker's log and stack traces,
// since another worker may hold the lock that it waits for.
func (s *supervisor) awaitWorker(ctx context.Context, slot int, what string, done func(*workerProcess) bool) error {
	err := s.awaitWhile(ctx, what, func() int { return 0 }, func() bool { return done(s.workers[slot]) })
	if errors.Is(err, errStuck) || err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		report := s.describeTransactions(ctx) + s.workers[slot].stacks()
		for other, h := range s.workers {
			if other != slot {
				report += fmt.Sprintf("\nThe worker in slot %d:\n%s", other, h.stacks())
			}
		}
		return fmt.Errorf("%w\n%s", err, report)
	}
	return err
}
