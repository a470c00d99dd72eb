package jeus

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Most of a write to SQLite is the sync of its commit, and no other write can
// run meanwhile. So the writer at the front of the line also does the work of
// those behind it, and one commit serves them all, whatever their queues and
// calls. If anything fails, and surely nothing was committed, each writes again
// alone.

// pendingWrite is a waiting writer, whose work may go in another's transaction.
type pendingWrite struct {
	work    func(*session) error
	outcome chan error
}

// errRetryUnbatched says that a shared transaction was rolled back.
var errRetryUnbatched = errors.New("another call failed in the same transaction")

// writeBatched runs work in a transaction of the driver's own on SQLite.
func (s *store) writeBatched(ctx context.Context, opts writeOptions, work func(*session) error) error {
	marked := func(s *session) error {
		s.writers.storesMessages = opts.storesMessages
		return work(s)
	}
	return s.retryOnFullDisk(ctx, opts, func() error {
		// Purge counts every row, which is too long for others to wait for.
		if opts.exclusiveLockTimeout == 0 {
			if err := s.enqueueWrite(ctx, opts, marked, s.writers.pending); !errors.Is(err, errRetryUnbatched) {
				return err
			}
		}
		return s.enqueueWrite(ctx, opts, marked, nil)
	})
}

// enqueueWrite waits to be taken as a rider, or to reach the front and take others.
// If riders is nil it shares nothing.
func (s *store) enqueueWrite(ctx context.Context, opts writeOptions, work func(*session) error, pending chan pendingWrite) error {
	self := pendingWrite{work: work, outcome: make(chan error, 1)}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case pending <- self:
		// The transaction holds the write lock, so it ends without waiting for anyone.
		return <-self.outcome
	case s.writers.active <- struct{}{}:
	}
	defer s.writers.release()
	s.writers.yieldIfDue()
	return retryAndExplain(ctx, func() error { return s.runBatch(ctx, opts, work, pending) })
}

// runBatch runs work and then that of any riders, and commits.
func (s *store) runBatch(ctx context.Context, opts writeOptions, work func(*session) error, pending chan pendingWrite) error {
	// The context must not end the transaction once others have a part in it.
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
		// Purge and Drop write next to nothing, and are the way out of a full disk.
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

// commitRejected reports that a COMMIT took no effect, and that one writer may
// be the cause. Most pages reach the disk only then, so that is where it fills.
// After any other failure, such as that of the sync, the outcome is unknown.
func commitRejected(err error) bool {
	return sqliteerr.Full(err) || sqliteerr.ConstraintFailed(err)
}

func nextPending(pending chan pendingWrite) (_ pendingWrite, ok bool) {
	select {
	case r := <-pending:
		return r, true
	default:
		return pendingWrite{}, false
	}
}
