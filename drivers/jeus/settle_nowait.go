package jeus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
)

// A call with NoWait does not wait for its messages' rows at all. The other locks
// that it needs, such as the queue's count, are held for the length of a commit by
// every call like it, so for those it waits a second.
const (
	longestLockWait = time.Second
	// limitLockTimeout follows BEGIN on Postgres.
	limitLockTimeout = "; SET LOCAL lock_timeout = 1000; "
	// limitLockWaits applies to each statement on MariaDB.
	limitLockWaits = "innodb_lock_wait_timeout = 1, lock_wait_timeout = 1"
	// limitedSelect is for MySQL, where only a query can have a limit of its own.
	limitedSelect = "SELECT /*+ MAX_EXECUTION_TIME(1000) */"
)

// writeOrReportLock is write for a call that may have noWait set.
func (s *store) writeOrReportLock(ctx context.Context, c call, work func(*session, destinations) error) error {
	if !c.noWait {
		return s.write(ctx, c, work)
	}
	if s.QueueLock == dialect.WriteLock {
		return s.writeOrReportWriteLock(ctx, c, work)
	}
	entered := false
	c.entered = func() { entered = true }
	err := s.write(ctx, c, work)
	if ctx.Err() == nil && (hasCode(err, s.LockTimeouts...) || !entered && s.isTimeout(err)) {
		return &driver.LockedError{}
	}
	return err
}

// writeOrReportWriteLock limits the wait for SQLite's one lock, but not the work.
func (s *store) writeOrReportWriteLock(ctx context.Context, c call, work func(*session, destinations) error) error {
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	timer := time.AfterFunc(longestLockWait, giveUp)
	defer timer.Stop()
	c.entered = func() { timer.Stop() }
	err := s.write(waiting, c, work)
	if ctx.Err() == nil && errors.Is(err, context.Canceled) {
		return &driver.LockedError{}
	}
	return err
}

// reportSkipped takes the rows that SKIP LOCKED returned for some leases. Each of
// the others is gone or locked, and it returns a *driver.LockedError for the latter.
func (s *session) reportSkipped(ctx context.Context, q destination, leases []driver.Lease, got []delivery) error {
	skipped, gotIDs := map[int64]driver.Lease{}, idsOf(got)
	var ids []int64
	for _, lease := range leases {
		if _, found := slices.BinarySearch(gotIDs, lease.ID); !found && lease.Token == uint64(q.id) {
			skipped[lease.ID], ids = lease, append(ids, lease.ID)
		}
	}
	rows, err := s.deliveriesByID(ctx, ids, "")
	// A lease may be of a Read that has not committed, and so ahead of its row.
	rows = keep(rows, func(d delivery) bool { return d.queuedIn(q) && d.readCount <= int64(skipped[d.id].ReadCount) })
	if err != nil || len(rows) == 0 {
		return err
	}
	return &driver.LockedError{IDs: idsOf(rows)}
}
