package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/chunk"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// purgeSQL deletes the messages with IDs $1 that no transaction has locked, and returns
// the IDs that it skipped. TRUNCATE would block every sender and reader for as long as it
// waited for an open transaction.
const purgeSQL = `
	WITH gone AS (
		DELETE FROM {queue}
		WHERE msg_id = ANY (ARRAY(SELECT msg_id FROM {queue}` + toPurgeSQL + ` FOR UPDATE SKIP LOCKED))
		RETURNING msg_id
	)
	SELECT (SELECT count(*) FROM gone),
	       ARRAY(SELECT msg_id FROM {queue}` + toPurgeSQL + ` EXCEPT SELECT msg_id FROM gone)`

// waitingPurgeSQL is for a role that has DELETE but not the UPDATE privilege that FOR
// UPDATE needs. It waits for locked rows.
const waitingPurgeSQL = `WITH gone AS (DELETE FROM {queue}` + toPurgeSQL + ` RETURNING 1) SELECT count(*), '{}'::int8[] FROM gone`

// toPurgeSQL selects nothing unless the table $2 still has the OID $3. A queue that
// was dropped and created again uses the same IDs for other messages.
const toPurgeSQL = ` WHERE msg_id = ANY ($1::int8[]) AND to_regclass($2::text)::oid::int8 = $3::int8`

// Purge deletes, in chunks, the IDs that the queue had at the start. It then retries the
// messages that open transactions had locked.
func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	run := func(template string, scan func(row) error, args ...any) error {
		return s.withTable(ctx, nil, req.Queue, func(t *table) error {
			return s.run(ctx, nil, statement{planner: byIndexSQL, sql: t.sql(template), args: args, scan: scan})
		})
	}
	var name string
	var oid int64
	var locked []int64
	template := purgeSQL
	remove := func(ids []int64) (removed int64, err error) {
		var left []int64
		err = run(template, into(&removed, &left), ids, name, oid)
		if template == purgeSQL && pgcheck.Code(err) == pgcheck.InsufficientPrivilege {
			template = waitingPurgeSQL
			err = run(template, into(&removed, &left), ids, name, oid)
		}
		if err != nil {
			return 0, err
		}
		locked = append(locked, left...)
		return removed, nil
	}

	var next, last int64
	err := s.withTable(ctx, nil, req.Queue, func(t *table) error {
		name = inPgmq(t.queue)
		const boundsSQL = "SELECT coalesce(min(msg_id), 1), coalesce(max(msg_id), 0), to_regclass($1::text)::oid::int8 FROM {queue}"
		return s.run(ctx, nil, statement{planner: byIndexSQL, sql: t.sql(boundsSQL), args: []any{name}, scan: into(&next, &last, &oid)})
	})
	if err != nil {
		return driver.PurgeResult{}, err
	}
	total, err := chunk.Run(ctx, pgdb.TimedOut, func(limit int) (removed int64, done bool, err error) {
		var ids []int64
		err = run("SELECT ARRAY(SELECT msg_id FROM {queue} WHERE msg_id BETWEEN $1::int8 AND $2::int8 ORDER BY msg_id LIMIT $3::int8)",
			into(&ids), next, last, int64(limit))
		if err != nil || len(ids) == 0 {
			return 0, true, err
		}
		if removed, err = remove(ids); err != nil {
			return 0, false, err
		}
		next = ids[len(ids)-1] + 1
		return removed, len(ids) < limit || ids[len(ids)-1] == last, nil
	})
	for retry := s.newLockRetry(); err == nil && len(locked) > 0; {
		if err = retry.pause(ctx, &driver.LockedError{IDs: locked}); err != nil {
			break
		}
		pending := slices.Clone(locked)
		locked = locked[:0]
		var removed int64
		removed, err = chunk.Run(ctx, pgdb.TimedOut, func(limit int) (removed int64, done bool, err error) {
			ids := pending[:min(limit, len(pending))]
			if removed, err = remove(ids); err == nil {
				pending = pending[len(ids):]
			}
			return removed, len(pending) == 0, err
		})
		total += removed
	}
	if err == nil {
		err = s.freeKeysAndGroups(ctx, req.Queue)
	}
	return driver.PurgeResult{Removed: total}, err
}

// pruneCutoffSQL computes the latest archived_at that one PruneArchive call removes.
const pruneCutoffSQL = `
	SELECT CASE WHEN $1::int8 = 0 THEN (SELECT coalesce(max(archived_at), '-infinity') FROM {archive})
	            ELSE statement_timestamp() - $1::int8 * interval '1 millisecond' END`

// pruneSQL deletes the $3 oldest messages archived from $1 to $2. Not every archive has a
// key, so rows are deleted by ctid. The same ctid can occur in several partitions, so the
// time is tested again, in a form for which the planner cannot use an index.
const pruneSQL = `
	WITH page AS MATERIALIZED (
		SELECT ctid AS tid, archived_at FROM {archive}
		WHERE archived_at BETWEEN $1::timestamptz AND $2::timestamptz ORDER BY archived_at LIMIT $3::int8
	), gone AS (
		DELETE FROM {archive}
		WHERE ctid = ANY (ARRAY(SELECT tid FROM page)) AND (archived_at <= $2::timestamptz) IS TRUE
		RETURNING 1
	)
	SELECT (SELECT count(*) FROM gone), count(*), max(archived_at) FROM page`

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	run := func(template string, scan func(row) error, args ...any) error {
		return s.withArchive(ctx, nil, req.Queue, func(t *table) error {
			return s.run(ctx, nil, statement{planner: byIndexSQL, sql: t.sql(template), args: args, scan: scan})
		})
	}
	var cutoff pgtype.Timestamptz
	if err := run(pruneCutoffSQL, into(&cutoff), req.OlderThan.Milliseconds()); err != nil {
		return driver.PruneArchiveResult{}, err
	}
	from := pgtype.Timestamptz{InfinityModifier: pgtype.NegativeInfinity, Valid: true}
	total, err := chunk.Run(ctx, pgdb.TimedOut, func(limit int) (removed int64, done bool, err error) {
		var (
			found   int
			reached pgtype.Timestamptz
		)
		if err := run(pruneSQL, into(&removed, &found, &reached), from, cutoff, int64(limit)); err != nil {
			return 0, false, err
		}
		from = reached
		return removed, found < limit, nil
	})
	return driver.PruneArchiveResult{Removed: total}, err
}
