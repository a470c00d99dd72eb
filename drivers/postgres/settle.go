package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// heldSQL selects the rows whose leases are still valid. It takes sorted IDs, with their
// read counts and enqueue times. width_bucket is a binary search. It replaces a join, for
// which the planner could choose a bad order. Rows are locked in ID order, so overlapping
// batches do not deadlock. Times are compared as raw numbers, because a receipt from
// another queue or store can hold a number that is not a valid time.
const heldSQL = `
	WHERE msg_id = ANY ($1::int8[])
	  AND read_ct = ($2::int8[])[width_bucket(msg_id, $1::int8[])]
	  AND timestamptz_send(enqueued_at) = int8send(($3::int8[])[width_bucket(msg_id, $1::int8[])])
	  AND ` + ownDatabaseSQL

// updateSQL is an UPDATE of the rows whose leases are valid, in two forms. The second also
// writes the note $5.
type updateSQL struct{ plain, withNote string }

// newUpdateSQL takes the assignments, and an expression for the read count that they leave.
func newUpdateSQL(assignments, readCount string) updateSQL {
	update, rest := "UPDATE {queue} SET "+assignments, heldSQL+" RETURNING msg_id"
	return updateSQL{plain: update + rest, withNote: update + ", headers = " + jsonb.WithNoteSQL(readCount, "$5::text") + rest}
}

// update runs sql, whose $4 is req.Delay.
func (s *store) update(ctx context.Context, req driver.SettleRequest, sql updateSQL) (result driver.SettleResult, err error) {
	if req.Note == nil {
		result, err = s.settle(ctx, req, sql.plain, req.Delay.Milliseconds())
	} else {
		result, err = s.settle(ctx, req, sql.withNote, req.Delay.Milliseconds(), req.Note.Text)
	}
	if err == nil && req.Tx == nil && req.Delay == 0 {
		s.notify(len(req.Leases), req.Queue)
	}
	return result, err
}

const delayedSQL = `statement_timestamp() + $4::int8 * interval '1 millisecond'`

// setVisibilitySQL leaves a follower parked.
var setVisibilitySQL = newUpdateSQL("vt = "+delayedSQL+" + CASE WHEN {parked} THEN {parked_for} ELSE interval '0' END", "read_ct")

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	// A lease renewal must not wait for a full pool, even to look the queue up.
	return s.update(mainOrSparePool.apply(ctx), driver.SettleRequest{
		Queue: req.Queue, Leases: req.Leases, Tx: req.Tx, NoWait: req.NoWait, Delay: req.Visibility, Note: req.Note,
	}, setVisibilitySQL)
}

const formerCountSQL = "greatest(read_ct - 1, 0)"

var unreadSQL = newUpdateSQL(`
	vt = CASE WHEN {parked} THEN vt WHEN $4::int8 > 0 THEN `+delayedSQL+` ELSE least(enqueued_at, statement_timestamp()) END,
	read_ct = `+formerCountSQL, formerCountSQL)

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	result, err := s.update(ctx, req, unreadSQL)
	if t, ok := s.queues.Get(req.Queue); ok && req.Delay == 0 {
		t.cursor.Rewind()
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

// runSettle runs a statement that contains heldSQL and returns the changed IDs, and
// reports which leases were valid. st.args are the arguments after heldSQL's three. more
// holds the destinations of any columns after the ID.
func (s *store) runSettle(ctx context.Context, t *table, req driver.SettleRequest, st statement, more ...any) (driver.SettleResult, error) {
	leases, changed := t.leaseArgs(req.Leases), make([]int64, 0, len(req.Leases))
	st.planner, st.args = byIndexSQL, append(leases, st.args...)
	st.scan, st.reset = intoIDs(&changed, more...), func() { changed = changed[:0] }
	var err error
	if req.Tx != nil {
		err = s.run(ctx, req.Tx, st)
	} else {
		err = s.runUnlessLocked(ctx, t, leases, req.NoWait, func(lockWait time.Duration) error {
			st.lockWait = lockWait
			return s.run(ctx, nil, st)
		})
	}
	if err != nil {
		return driver.SettleResult{}, err
	}
	return driver.SettleResult{Held: heldAmong(req.Leases, changed)}, nil
}

// leaseArgs returns the three arguments of [heldSQL].
func (t *table) leaseArgs(leases []driver.Lease) []any {
	n := len(leases)
	leases = slices.Clone(leases)
	slices.SortFunc(leases, func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
	ids, counts, times := make([]int64, n), make([]int64, n), make([]int64, n)
	for i, lease := range leases {
		ids[i], counts[i], times[i] = lease.ID, int64(lease.ReadCount), int64(lease.Token^t.salt)
	}
	return []any{ids, counts, times}
}

// heldAmong reports for each lease whether its message is among the changed, which it sorts.
func heldAmong(leases []driver.Lease, changed []int64) []bool {
	slices.Sort(changed)
	held := make([]bool, len(leases))
	for i, lease := range leases {
		_, held[i] = slices.BinarySearch(changed, lease.ID)
	}
	return held
}

// lockedSQL returns the messages whose leases are valid and that another transaction has
// locked.
const lockedSQL = `
	SELECT ARRAY(SELECT msg_id FROM {queue}` + heldSQL + `
	             EXCEPT SELECT * FROM (SELECT msg_id FROM {queue}` + heldSQL + ` FOR UPDATE SKIP LOCKED) free)`

// contendedFor is how long after a lock conflict a queue's settling calls check for locked
// rows first.
const contendedFor = 3 * time.Second

// runUnlessLocked makes attempts to settle leases, which are from [table.leaseArgs]. If a row
// or the table is locked, it fails with a [driver.LockedError] if noWait is set, and otherwise
// retries with backoff.
func (s *store) runUnlessLocked(ctx context.Context, t *table, leases []any, noWait bool, attempt func(lockWait time.Duration) error) error {
	for retry := s.newLockRetry(); ; {
		err := s.trySettling(ctx, t, leases, attempt)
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

// trySettling makes one attempt at a settling statement. It looks for locked rows only
// after the statement has timed out, or first if the queue had a recent lock conflict. So
// the usual case costs nothing extra, and a retry for a row that is still locked fails
// without waiting.
func (s *store) trySettling(ctx context.Context, t *table, leases []any, attempt func(lockWait time.Duration) error) error {
	// findLocked returns nil if neither a row nor the table is locked.
	findLocked := func() error {
		var ids []int64
		err := s.run(ctx, nil, statement{planner: byIndexSQL, lockWait: leastLockWait, sql: t.sql(lockedSQL), args: leases, scan: into(&ids)})
		switch {
		case lockTimedOut(err), err == nil && len(ids) > 0:
			return &driver.LockedError{IDs: ids}
		case pgcheck.Code(err) == pgcheck.InsufficientPrivilege:
			// The role may have DELETE but not UPDATE, which locking a row needs.
			return nil
		}
		return err
	}
	lockWait := shortLockWait
	if int64(time.Since(t.loadedAt)) < t.contendedUntil.Load() {
		if err := findLocked(); err != nil {
			return err
		}
		lockWait = leastLockWait
	}
	if err := attempt(lockWait); !lockTimedOut(err) {
		return err
	}
	return cmp.Or(findLocked(), error(&driver.LockedError{}))
}
