package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

const inGroupText = "oneq repeats this statement in a transaction, since it met a grouped message: "

// ungroupedIDSQL is a row's ID, but fails for a message in a group, whose removal must
// promote the next one in the same commit. So plain messages leave in one statement, and a
// request is never half done. A client meets the error at most once for each queue, and only
// if it has not sent, read or peeked at a grouped message: see [table.hasGroups].
const ungroupedIDSQL = `CASE WHEN {grouped} THEN ('` + inGroupText + `' || msg_id::text)::int8 ELSE msg_id END`

func metGroupedMessage(err error) bool {
	return pgcheck.Code(err) == pgcheck.InvalidTextRepresentation && strings.Contains(err.Error(), inGroupText)
}

// departureSQL returns a removed row's ID, whether it was in a group, and for a head its
// visibility time.
const departureSQL = `msg_id, {grouped}, CASE WHEN {grouped} AND NOT {parked} THEN vt END`

// removeSQL is a statement that removes leased rows, in two forms. plain returns
// ungroupedIDSQL, and withGroups returns departureSQL.
type removeSQL struct{ plain, withGroups string }

const deleteHeldSQL = `DELETE FROM {queue}` + heldSQL + ` RETURNING `

var deleteSQL = removeSQL{plain: deleteHeldSQL + ungroupedIDSQL, withGroups: deleteHeldSQL + departureSQL}

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (result driver.SettleResult, err error) {
	err = s.withTable(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		if result, err = s.removePlain(ctx, t, req, deleteSQL); errors.Is(err, errMayHaveGroups) {
			result, err = s.deleteWithGroups(ctx, t, req)
		}
		return err
	})
	return result, settleError(err)
}

// archiveHeldSQL is formatted with the archived visibility time and the result's columns.
const archiveHeldSQL = `
	WITH gone AS (` + deleteHeldSQL + `msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at})
	INSERT INTO {archive} (archived_at, msg_id, read_ct, enqueued_at, vt, message, headers {last_read_at})
	SELECT statement_timestamp(), msg_id, read_ct, enqueued_at, %s, message, headers {last_read_at} FROM gone
	RETURNING %s`

var archiveSQL = removeSQL{
	plain:      fmt.Sprintf(archiveHeldSQL, "vt", ungroupedIDSQL),
	withGroups: fmt.Sprintf(archiveHeldSQL, "CASE WHEN {parked} THEN vt - {parked_for} ELSE vt END", departureSQL),
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (result driver.SettleResult, err error) {
	err = s.withArchive(ctx, req.Tx, req.Queue, func(t *table) (err error) {
		if result, err = s.removePlain(ctx, t, req, archiveSQL); errors.Is(err, errMayHaveGroups) {
			result, err = s.removeWithGroups(ctx, t, req, archiveSQL, nil)
		}
		return err
	})
	if pgcheck.Code(err) == pgcheck.UniqueViolation {
		err = fmt.Errorf("the archive may have an older message with this ID, which PruneArchive removes: %w", err)
	}
	return result, settleError(err)
}

var errMayHaveGroups = errors.New("the messages may be in groups")

// removePlain takes leased messages out of their queue in one statement. If that could leave a group
// without a head, it removes nothing and returns errMayHaveGroups.
func (s *store) removePlain(ctx context.Context, t *table, req driver.SettleRequest, sql removeSQL) (driver.SettleResult, error) {
	if req.Tx == nil && !t.hasGroups.Load() {
		result, err := s.runSettle(ctx, t, req, statement{sql: t.sql(sql.plain)})
		if !metGroupedMessage(err) {
			return result, err
		}
		t.hasGroups.Store(true)
	}
	return driver.SettleResult{}, errMayHaveGroups
}

// removeWithGroups takes leased messages out of their queue and their groups, in a transaction.
// then, which may be nil, does more work in that transaction, before the groups are locked.
func (s *store) removeWithGroups(ctx context.Context, t *table, req driver.SettleRequest, sql removeSQL, then func(tx *transaction, held []bool) error) (driver.SettleResult, error) {
	var (
		held   []bool
		leases = t.leaseArgs(req.Leases)
	)
	work := func(tx *transaction) (err error) {
		var (
			queue   *sidetable.Tx
			run     = tx.run
			removed []int64
			left    []sidetable.Departure
			id      int64
			grouped bool
			vt      pgtype.Timestamptz
		)
		if req.Tx != nil {
			// The queue is opened afterwards, so that a plain message costs no further statement.
			run = func(st statement) error { return s.run(ctx, req.Tx, st) }
		} else if queue, err = tx.open(ctx, t); err != nil {
			return err
		}
		err = run(statement{planner: byIndexSQL, sql: t.sql(sql.withGroups), args: leases, scan: func(r row) error {
			err := r.Scan(&id, &grouped, &vt)
			if removed = append(removed, id); grouped && req.HoldGroup {
				left = append(left, sidetable.Departure{ID: id, HoldUntil: timeOf(vt)})
			} else if grouped {
				left = append(left, sidetable.Departure{ID: id})
			}
			return err
		}})
		if held, tx.changed = heldAmong(req.Leases, removed), len(left) > 0; err == nil && then != nil {
			err = then(tx, held)
		}
		if err != nil || len(left) == 0 {
			return err
		}
		if queue == nil {
			queue, err = tx.open(ctx, t)
		} else {
			// The short timeout was for messages that callers may hold. Groups are never locked for long.
			err = tx.later(statement{sql: lockTimeoutSQL, args: []any{milliseconds(usualLockWait)}, scan: ignoreRow})
		}
		if err != nil {
			return err
		}
		return queue.Leave(ctx, left)
	}
	var err error
	if req.Tx != nil {
		err = s.inCallersTransaction(ctx, req.Tx, work)
	} else {
		err = s.runUnlessLocked(ctx, t, leases, req.NoWait, func(lockWait time.Duration) error {
			return s.tryTransaction(ctx, lockWait, true, work)
		})
	}
	return driver.SettleResult{Held: held}, err
}
