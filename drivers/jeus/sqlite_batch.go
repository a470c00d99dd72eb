package jeus

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// This file batches writes to SQLite into shared commits. Most of a write's time goes
// to the fsync of its commit, during which no other write can run. So the active writer
// also runs the work of the waiting writers, and one commit covers them all, whatever
// their queues and operations. If any part fails and nothing can have been committed,
// each writer retries in a transaction of its own.

// pendingWrite is a waiting writer's work, which the active writer may add to its
// batch.
type pendingWrite struct {
	work    func(*session) error
	outcome chan error
}

// errRetryUnbatched says that a batch was rolled back, so each writer must retry alone.
var errRetryUnbatched = errors.New("another call failed in the same transaction")

// writeBatched runs work in a SQLite transaction that the driver owns, and that other
// writers may share.
func (s *store) writeBatched(ctx context.Context, opts writeOptions, work func(*session) error) error {
	marked := func(s *session) error {
		s.writers.storesMessages = opts.storesMessages
		return work(s)
	}
	return s.retryOnFullDisk(ctx, opts, func() error {
		// Purge and Drop, the calls that set exclusiveLockTimeout, are never batched. Purge
		// counts every row, which would delay the other writers of the batch too long.
		if opts.exclusiveLockTimeout == 0 {
			if err := s.enqueueWrite(ctx, opts, marked, s.writers.pending); !errors.Is(err, errRetryUnbatched) {
				return err
			}
		}
		return s.enqueueWrite(ctx, opts, marked, nil)
	})
}

// enqueueWrite waits until the active writer runs work in its batch, or until this call
// becomes the active writer and runs a batch itself. If pending is nil, work runs
// alone.
func (s *store) enqueueWrite(ctx context.Context, opts writeOptions, work func(*session) error, pending chan pendingWrite) error {
	self := pendingWrite{work: work, outcome: make(chan error, 1)}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case pending <- self:
		// Waiting without ctx is safe: the batch holds the write lock, so nothing can
		// block it.
		return <-self.outcome
	case s.writers.active <- struct{}{}:
	}
	defer s.writers.release()
	s.writers.yieldIfDue()
	return retryAndExplain(ctx, func() error { return s.runBatch(ctx, opts, work, pending) })
}

// runBatch runs work, then the pending writes for up to one time slice, and commits
// them together.
func (s *store) runBatch(ctx context.Context, opts writeOptions, work func(*session) error, pending chan pendingWrite) error {
	// Cancelling ctx must not roll back the transaction once other writers have joined
	// it.
	shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	detach := context.AfterFunc(ctx, cancel)
	defer detach()

	var joined []pendingWrite
	outcome := errRetryUnbatched
	defer func() {
		for _, r := range joined {
			r.outcome <- outcome
		}
	}()
	committing := false
	err := s.transact(shared, opts, func(s *session) error {
		if err := work(s); err != nil {
			return err
		}
		if !detach() {
			return ctx.Err()
		}
		for began := time.Now(); time.Since(began) < timeSlice; {
			r, ok := nextPending(pending)
			if !ok {
				break
			}
			joined = append(joined, r)
			if r.work(s) != nil {
				return errRetryUnbatched
			}
		}
		// Purge and Drop skip the space check. They write very little, and they are how a
		// user recovers from a full disk.
		if opts.exclusiveLockTimeout == 0 {
			if err := s.checkSpaceForCommit(shared, opts.storesMessages && len(joined) == 0); err != nil && len(joined) > 0 {
				return errRetryUnbatched
			} else if err != nil {
				return err
			}
		}
		committing = true
		return nil
	})
	switch {
	case committing && len(joined) > 0 && commitRejected(err):
		return errRetryUnbatched
	case committing && !sqliteerr.Locked(err):
		outcome = err
	case !committing && ctx.Err() != nil && opts.storesMessages:
		return sqldb.NotStored(ctx.Err())
	case !committing && ctx.Err() != nil:
		return ctx.Err()
	}
	return err
}

// commitRejected reports that a COMMIT had no effect, and that a single writer of the
// batch may be the cause. A full disk shows here because most pages are written only at
// COMMIT. After any other failure, such as a failed fsync, the outcome is unknown.
func commitRejected(err error) bool {
	return sqliteerr.Full(err) || sqliteerr.ConstraintFailed(err)
}

// nextPending returns a waiting writer's work, if there is any, without blocking.
func nextPending(pending chan pendingWrite) (_ pendingWrite, ok bool) {
	select {
	case r := <-pending:
		return r, true
	default:
		return pendingWrite{}, false
	}
}
