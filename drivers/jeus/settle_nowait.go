package jeus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
)

// A call with NoWait never waits for the rows of its messages. It waits up to a second
// for other locks, such as the one on the queue's counter, because every settling call
// holds those briefly while it commits.
const (
	noWaitLockTimeout = time.Second
	// noWaitPostgres follows BEGIN on Postgres.
	noWaitPostgres = "; SET LOCAL lock_timeout = 1000; "
	// noWaitPostgresSend is shorter, because it is also how a Send finds that a key is locked.
	noWaitPostgresSend = "; SET LOCAL lock_timeout = 100; "
	// noWaitMariaDB applies to each statement on MariaDB.
	noWaitMariaDB = "innodb_lock_wait_timeout = 1, lock_wait_timeout = 1"
	// noWaitMySQLSelect is for MySQL, where only a SELECT can have its own timeout.
	noWaitMySQLSelect = "SELECT /*+ MAX_EXECUTION_TIME(1000) */"
)

// writeOrReportLock is like write, but if opts.noWait is set it turns a lock timeout
// into a *driver.LockedError.
func (s *store) writeOrReportLock(ctx context.Context, opts writeOptions, work func(*session, destinations) error) error {
	if !opts.noWait {
		return s.write(ctx, opts, work)
	}
	if s.QueueLock == dialect.WriteLock {
		err := s.writeUnlessBusy(ctx, opts, noWaitLockTimeout, work)
		if errors.Is(err, errWriteLockBusy) {
			return &driver.LockedError{}
		}
		return err
	}
	locked := false
	opts.onLocked = func() { locked = true }
	err := s.write(ctx, opts, work)
	if ctx.Err() == nil && (isLockTimeout(err) || !locked && isStatementTimeout(err)) {
		return &driver.LockedError{}
	}
	return err
}

// reportSkipped checks the leases whose rows SKIP LOCKED did not return in got. Each
// such row is either deleted or locked, and it returns a *driver.LockedError that names
// the locked ones.
func (s *session) reportSkipped(ctx context.Context, q destination, leases []driver.Lease, got []delivery) error {
	skipped, gotIDs := map[int64]driver.Lease{}, idsOf(got)
	var ids []int64
	for _, lease := range leases {
		if _, found := slices.BinarySearch(gotIDs, lease.ID); !found && lease.Token == uint64(q.id) {
			skipped[lease.ID], ids = lease, append(ids, lease.ID)
		}
	}
	rows, err := s.deliveriesByID(ctx, ids, "")
	// The Read that issued a lease may not have committed yet, so the lease's read count
	// may be higher than the row's.
	rows = filter(rows, func(d delivery) bool { return d.queuedIn(q) && d.readCount <= int64(skipped[d.id].ReadCount) })
	if err != nil || len(rows) == 0 {
		return err
	}
	return &driver.LockedError{IDs: idsOf(rows)}
}
