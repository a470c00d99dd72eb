package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// heldSQL selects the rows whose leases hold, from sorted IDs and their read
// counts and enqueue times. width_bucket is a binary search, and stands in for
// a join that the planner could turn inside out. Rows are locked in ID order,
// so overlapping batches do not deadlock. Times are compared as raw numbers,
// since a receipt from elsewhere can hold one that is no time at all.
const heldSQL = `
	WHERE msg_id = ANY ($1::int8[])
	  AND read_ct = ($2::int8[])[width_bucket(msg_id, $1::int8[])]
	  AND timestamptz_send(enqueued_at) = int8send(($3::int8[])[width_bucket(msg_id, $1::int8[])])
	  AND ` + ownDatabaseSQL

const deleteSQL = `DELETE FROM {queue}` + heldSQL + ` RETURNING msg_id`

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req, deleteSQL)
}

const archiveSQL = `
	WITH gone AS (
		DELETE FROM {queue}` + heldSQL + `
		RETURNING msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at}
	)
	INSERT INTO {archive} (archived_at, msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at})
	SELECT statement_timestamp(), msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at} FROM gone
	RETURNING msg_id`

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	var result driver.SettleResult
	err := s.withArchive(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		result, err = s.runSettle(ctx, t, req, statement{sql: t.sql(archiveSQL)})
		return err
	})
	if pgcheck.Code(err) == pgcheck.UniqueViolation {
		err = fmt.Errorf("the archive may have an older message with this ID, which PruneArchive removes: %w", err)
	}
	return result, settleError(err)
}

const setVisibilitySQL = `
	UPDATE {queue} SET vt = statement_timestamp() + $4::int8 * interval '1 millisecond'` + heldSQL + `
	RETURNING msg_id`

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	// A lease renewal must not wait for a full pool, even to look the queue up.
	ctx = mainOrSparePool.apply(ctx)
	result, err := s.settle(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, Tx: req.Tx, NoWait: req.NoWait},
		setVisibilitySQL, req.Visibility.Milliseconds())
	if err == nil && req.Tx == nil && req.Visibility == 0 {
		s.notify(len(req.Leases), req.Queue)
	}
	return result, err
}

const unreadSQL = `
	UPDATE {queue} SET vt = least(enqueued_at, statement_timestamp()), read_ct = greatest(read_ct - 1, 0)` + heldSQL + `
	RETURNING msg_id`

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	result, err := s.settle(ctx, req, unreadSQL)
	if t, ok := s.queues.Get(req.Queue); ok {
		t.cursor.Rewind()
	}
	if err == nil {
		s.notify(len(req.Leases), req.Queue)
	}
	return result, err
}

func (s *store) settle(ctx context.Context, req driver.SettleRequest, template string, args ...any) (driver.SettleResult, error) {
	var result driver.SettleResult
	err := s.withTable(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		result, err = s.runSettle(ctx, t, req, statement{sql: t.sql(template), args: args})
		return err
	})
	return result, settleError(err)
}

// runSettle runs a statement that has heldSQL in it, and returns the IDs it changed.
// Its arguments follow heldSQL's. more takes the columns after the ID.
func (s *store) runSettle(ctx context.Context, t *table, req driver.SettleRequest, st statement, more ...any) (driver.SettleResult, error) {
	n := len(req.Leases)
	leases := slices.Clone(req.Leases)
	slices.SortFunc(leases, func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	ids, counts, times := make([]int64, n), make([]int64, n), make([]int64, n)
	for i, lease := range leases {
		ids[i], counts[i], times[i] = lease.ID, int64(lease.ReadCount), int64(lease.Token^t.salt)
	}
	changed := make([]int64, 0, n)
	st.planner, st.args = byIndexSQL, append([]any{ids, counts, times}, st.args...)
	st.scan, st.reset = intoIDs(&changed, more...), func() { changed = changed[:0] }
	var err error
	if req.Tx != nil {
		err = s.run(ctx, req.Tx, st)
	} else {
		err = s.runUnlessLocked(ctx, t, st, req.NoWait)
	}
	if err != nil {
		return driver.SettleResult{}, err
	}
	slices.Sort(changed)
	held := make([]bool, n)
	for i, lease := range req.Leases {
		_, held[i] = slices.BinarySearch(changed, lease.ID)
	}
	return driver.SettleResult{Held: held}, nil
}

// lockedSQL returns the messages whose leases hold and that another transaction has locked.
const lockedSQL = `
	SELECT ARRAY(SELECT msg_id FROM {queue}` + heldSQL + `
	             EXCEPT SELECT * FROM (SELECT msg_id FROM {queue}` + heldSQL + ` FOR UPDATE SKIP LOCKED) free)`

// contendedFor is how long after meeting a lock a queue's settling calls expect another.
const contendedFor = 3 * time.Second

// runUnlessLocked runs a settling statement. If that meets a lock it fails with a
// [driver.LockedError], or without noWait tries again after a pause.
func (s *store) runUnlessLocked(ctx context.Context, t *table, st statement, noWait bool) error {
	for retry := s.newLockRetry(); ; {
		err := s.trySettling(ctx, t, st)
		if _, locked := errors.AsType[*driver.LockedError](err); !locked {
			return err
		}
		t.contendedUntil.Store(int64(time.Since(t.loadedAt) + contendedFor))
		if noWait {
			return err
		}
		if err := retry.pause(ctx, err); err != nil {
			return err
		}
	}
}

// trySettling looks for locked rows only once the statement has failed, or if the
// queue has just had some. So it costs nothing where there are none, and a repeat
// for a row that is still locked does not wait.
func (s *store) trySettling(ctx context.Context, t *table, st statement) error {
	// findLocked is nil if neither a row nor the table is locked.
	findLocked := func() error {
		var ids []int64
		err := s.run(ctx, nil, statement{planner: byIndexSQL, lockWait: leastLockWait, sql: t.sql(lockedSQL), args: st.args[:3], scan: into(&ids)})
		switch {
		case lockTimedOut(err), err == nil && len(ids) > 0:
			return &driver.LockedError{IDs: ids}
		case pgcheck.Code(err) == pgcheck.InsufficientPrivilege:
			// A role may delete rows that it may not lock.
			return nil
		}
		return err
	}
	st.lockWait = shortLockWait
	if int64(time.Since(t.loadedAt)) < t.contendedUntil.Load() {
		if err := findLocked(); err != nil {
			return err
		}
		st.lockWait = leastLockWait
	}
	if err := s.run(ctx, nil, st); !lockTimedOut(err) {
		return err
	}
	return cmp.Or(findLocked(), error(&driver.LockedError{}))
}
