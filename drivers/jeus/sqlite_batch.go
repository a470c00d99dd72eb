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

// rider is a waiting writer, whose work may go in another's transaction.
type rider struct {
	work    func(*session) error
	outcome chan error
}

// errWriteAlone says that a shared transaction was rolled back.
var errWriteAlone = errors.New("another call failed in the same transaction")

// writeInTurn runs work in a transaction of the driver's own on SQLite.
func (s *store) writeInTurn(ctx context.Context, c call, work func(*session) error) error {
	marked := func(s *session) error {
		s.writers.storing = c.stores
		return work(s)
	}
	return s.withSpace(ctx, c, func() error {
		// Purge counts every row, which is too long for others to wait for.
		if c.patience == 0 {
			if err := s.lineUp(ctx, c, marked, s.writers.riders); !errors.Is(err, errWriteAlone) {
				return err
			}
		}
		return s.lineUp(ctx, c, marked, nil)
	})
}

// lineUp waits to be taken as a rider, or to reach the front and take others.
// If riders is nil it shares nothing.
func (s *store) lineUp(ctx context.Context, c call, work func(*session) error, riders chan rider) error {
	me := rider{work: work, outcome: make(chan error, 1)}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case riders <- me:
		// The transaction holds the write lock, so it ends without waiting for anyone.
		return <-me.outcome
	case s.writers.front <- struct{}{}:
	}
	defer s.writers.leave()
	s.writers.beginTurn()
	return whileLocked(ctx, func() error { return s.lead(ctx, c, work, riders) })
}

// lead runs work and then that of any riders, and commits.
func (s *store) lead(ctx context.Context, c call, work func(*session) error, riders chan rider) error {
	// The context must not end the transaction once others have a part in it.
	shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	detach := context.AfterFunc(ctx, cancel)
	defer detach()

	var taken []rider
	outcome := errWriteAlone
	defer func() {
		for _, r := range taken {
			r.outcome <- outcome
		}
	}()
	committing := false
	err := s.transact(shared, c, func(s *session) error {
		if err := work(s); err != nil {
			return err
		}
		if !detach() {
			return ctx.Err()
		}
		for began := time.Now(); time.Since(began) < turn; {
			r, ok := waiting(riders)
			if !ok {
				break
			}
			taken = append(taken, r)
			if r.work(s) != nil {
				return errWriteAlone
			}
		}
		// Purge and Drop write next to nothing, and are the way out of a full disk.
		if c.patience == 0 {
			if err := s.admitCommit(shared, c.stores && len(taken) == 0); err != nil && len(taken) > 0 {
				return errWriteAlone
			} else if err != nil {
				return err
			}
		}
		committing = true
		return nil
	})
	switch {
	case committing && len(taken) > 0 && refusedForContent(err):
		return errWriteAlone
	case committing && !sqliteerr.Locked(err):
		outcome = err
	case !committing && ctx.Err() != nil && c.stores:
		return sqldb.NotStored(ctx.Err())
	case !committing && ctx.Err() != nil:
		return ctx.Err()
	}
	return err
}

// refusedForContent reports that a COMMIT took no effect, and that one writer may
// be the cause. Most pages reach the disk only then, so that is where it fills.
// After any other failure, such as that of the sync, the outcome is unknown.
func refusedForContent(err error) bool {
	return sqliteerr.Full(err) || sqliteerr.ConstraintFailed(err)
}

func waiting(riders chan rider) (_ rider, ok bool) {
	select {
	case r := <-riders:
		return r, true
	default:
		return rider{}, false
	}
}
