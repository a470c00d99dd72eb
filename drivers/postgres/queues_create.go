package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// ddlLockWait is the lock timeout of optional DDL. It is short because while DDL waits for
// an open transaction, every sender and reader waits behind the DDL.
const ddlLockWait = 100 * time.Millisecond

const queueTableSQL = `
	CREATE {persistence} TABLE {queue} (
		msg_id      bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
		read_ct     int DEFAULT 0 NOT NULL,
		enqueued_at timestamptz DEFAULT now() NOT NULL,
		{last_read_at}
		vt          timestamptz NOT NULL,
		message     jsonb,
		headers     jsonb
	) {partitioning}`

const archiveTableSQL = `
	CREATE TABLE {archive} (
		msg_id      bigint PRIMARY KEY,
		read_ct     int DEFAULT 0 NOT NULL,
		enqueued_at timestamptz DEFAULT now() NOT NULL,
		{last_read_at}
		archived_at timestamptz DEFAULT now() NOT NULL,
		vt          timestamptz NOT NULL,
		message     jsonb,
		headers     jsonb
	);
	CREATE INDEX {archive_index} ON {archive} (archived_at)`

// readIndexSQL makes the index that holds a queue in reading order.
func readIndexSQL(index, queue string) string {
	return fmt.Sprintf("CREATE INDEX %s ON %s ((%s), vt, (%s))", pgx.Identifier{index}.Sanitize(), inPgmq(queue), rankSQL, tieSQL)
}

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	req.Unlogged = req.Unlogged || s.options.Unlogged
	req.Partitioned = req.Partitioned || s.options.Partitioned
	s.queues.Delete(req.Queue)
	t, err := s.table(ctx, nil, req.Queue)
	switch {
	case err != nil && !errors.Is(err, driver.ErrNoQueue):
		return driver.CreateResult{}, err
	case req.DryRun && err == nil:
		return driver.CreateResult{}, s.checkMaySend(ctx, t)
	case req.DryRun:
		return driver.CreateResult{}, s.checkMayCreate(ctx)
	case err == nil:
		return driver.CreateResult{}, s.repair(ctx, req.Queue, t)
	}
	had, err := s.create(ctx, req)
	if pgcheck.Code(err) == pgcheck.InsufficientPrivilege {
		if remedy := s.checkMayCreate(ctx); remedy != nil {
			err = fmt.Errorf("%w: %w", err, remedy)
		}
	}
	if err != nil {
		return driver.CreateResult{}, err
	}
	if !had.restorable() {
		s.removeFormerRows(ctx, req.Queue)
		return driver.CreateResult{}, nil
	}
	if !had.queue {
		// The new table can give the IDs of lost messages again.
		if err := s.freeKeysAndGroups(ctx, req.Queue); err != nil {
			return driver.CreateResult{}, err
		}
	}
	if t, err = s.table(ctx, nil, req.Queue); err != nil {
		return driver.CreateResult{}, err
	}
	return driver.CreateResult{}, s.repair(ctx, req.Queue, t)
}

// create makes a queue, or restores a queue of which at least one table still exists. It
// returns the parts that it found.
func (s *store) create(ctx context.Context, req driver.CreateRequest) (p parts, err error) {
	if err := s.setUp(ctx, false); err != nil {
		return p, err
	}
	err = s.withReplicaIdentity(ctx, func() error {
		return s.transact(ctx, usualLockWait, func(tx pgx.Tx) error {
			p = parts{}
			if _, err := lockQueue(ctx, tx, req.Queue); !errors.Is(err, driver.ErrNoQueue) {
				return err
			}
			var err error
			if p, err = readParts(ctx, inTx(ctx, tx), req.Queue); err != nil {
				return err
			}
			if p.listed && !p.queue && !p.archive {
				// Delete the leftover row, or the new queue would inherit the old queue's options
				// and subscription.
				if _, err := tx.Exec(ctx, "DELETE FROM pgmq.meta WHERE queue_name = $1", req.Queue); err != nil {
					return err
				}
			}
			if p.restorable() {
				return restoreQueue(ctx, tx, req, p)
			}
			return createQueue(ctx, tx, req)
		})
	})
	return p, err
}

// lastReadSQL finds whether new tables need the column last_read_at. If pgmq is installed,
// its functions fail on tables with another version's columns, so the tables must match
// pgmq's type message_record.
const lastReadSQL = `
	SELECT to_regclass('pgmq.message_record') IS NULL OR EXISTS (
	           SELECT FROM pg_attribute WHERE attrelid = to_regclass('pgmq.message_record') AND attname = 'last_read_at')`

// nameConflictsSQL finds the relations in pgmq's schema that have one of the names $1. For
// an index it also returns a name that the index can be renamed to.
const nameConflictsSQL = `
	SELECT c.relname::text,
	       CASE WHEN i.indexprs IS NOT NULL AND c.relname = t.relname || '_vt_idx' THEN t.relname || '$read_idx'
	            WHEN i.indexrelid IS NOT NULL THEN c.relname || '$' ELSE '' END
	FROM pg_class c LEFT JOIN pg_index i ON i.indexrelid = c.oid LEFT JOIN pg_class t ON t.oid = i.indrelid
	WHERE c.relname = ANY ($1::text[]::name[]) AND c.relnamespace = 'pgmq'::regnamespace`

// resolveNameConflicts frees the names that a new queue's relations need, and returns the
// name for its read index. Tables, indexes and sequences share one namespace, so the table
// of queue x_pkey conflicts with the primary key of queue x. An index can be renamed. A
// table or a sequence cannot, because pgmq finds them by name.
func resolveNameConflicts(ctx context.Context, tx pgx.Tx, name string) (index string, err error) {
	index = "q_" + name + "_vt_idx"
	rows, _ := tx.Query(ctx, nameConflictsSQL, []string{"q_" + name, "a_" + name, "q_" + name + "_msg_id_seq", index})
	conflicts, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Name, Alternative string }])
	if err != nil {
		return "", err
	}
	var renames []string
	for _, n := range conflicts {
		switch {
		case n.Name == index:
			index = "q_" + name + "$read_idx"
		case n.Alternative != "":
			renames = append(renames, "ALTER INDEX "+inPgmq(n.Name)+" RENAME TO "+pgx.Identifier{n.Alternative}.Sanitize())
		default:
			return "", fmt.Errorf("%w: the name %s is taken, perhaps by a queue whose name differs only in case or by _msg_id_seq",
				driver.ErrInvalid, inPgmq(n.Name))
		}
	}
	return index, execAll(ctx, tx, renames...)
}

func createQueue(ctx context.Context, tx pgx.Tx, req driver.CreateRequest) error {
	index, err := resolveNameConflicts(ctx, tx, req.Queue)
	if err != nil {
		return err
	}
	var installed bool
	if err := tx.QueryRow(ctx, "SELECT "+pgmqInstalledSQL).Scan(&installed); err != nil {
		return err
	}
	switch {
	case !installed || req.Partitioned:
		if err = createTables(ctx, tx, req, parts{}); err == nil {
			_, err = tx.Exec(ctx, "INSERT INTO pgmq.meta (queue_name, is_partitioned, is_unlogged) VALUES ($1, $2, $3)",
				req.Queue, req.Partitioned, req.Unlogged)
		}
	default:
		_, err = tx.Exec(ctx, "SELECT "+pgmqCreateSQL(req, "$1::text"), req.Queue)
	}
	if err != nil {
		return err
	}
	return execAll(ctx, tx, finishQueueSQL(req, index)...)
}

const pgmqInstalledSQL = "to_regprocedure('pgmq.create(text)') IS NOT NULL"

// pgmqCreateSQL returns the call of pgmq's function that creates a queue. name is an expression.
func pgmqCreateSQL(req driver.CreateRequest, name string) string {
	if req.Unlogged {
		return "pgmq.create_unlogged(" + name + ")"
	}
	return "pgmq.create(" + name + ")"
}

// finishQueueSQL returns the statements that follow the creation of a queue's tables.
func finishQueueSQL(req driver.CreateRequest, index string) []string {
	// The read index replaces pgmq's index on vt. pgmq's own reads cannot use that index,
	// and each send and read would have to update it.
	queue := "q_" + req.Queue
	ddl := []string{"DROP INDEX IF EXISTS " + inPgmq(index), readIndexSQL(index, queue)}
	if req.Unlogged {
		ddl = append(ddl, logSequenceSQL(inPgmq(queue+"_msg_id_seq")))
	}
	return ddl
}

// logSequenceSQL makes an unlogged queue's sequence logged, so that a crash does not
// restart its IDs.
func logSequenceSQL(sequence string) string { return "ALTER SEQUENCE " + sequence + " SET LOGGED" }

// createTables creates the queue table and the archive table, except where have says that
// one exists.
func createTables(ctx context.Context, tx pgx.Tx, req driver.CreateRequest, have parts) error {
	var lastRead bool
	if err := tx.QueryRow(ctx, lastReadSQL).Scan(&lastRead); err != nil {
		return err
	}
	return execAll(ctx, tx, tablesSQL(req, have, lastRead)...)
}

func tablesSQL(req driver.CreateRequest, have parts, lastRead bool) []string {
	l := layout{queue: "q_" + req.Queue, unlogged: req.Unlogged}
	var persistence, partitioning, lastReadColumn string
	var partitions []string
	if req.Partitioned {
		partitioning, partitions = "PARTITION BY RANGE (msg_id)", l.firstPartitionsSQL()
	} else if req.Unlogged {
		persistence = "UNLOGGED"
	}
	if lastRead {
		lastReadColumn = "last_read_at timestamptz,"
	}
	names := strings.NewReplacer(
		"{queue}", inPgmq(l.queue),
		"{archive}", inPgmq("a_"+req.Queue),
		"{archive_index}", pgx.Identifier{"archived_at_idx_" + req.Queue}.Sanitize(),
		"{persistence}", persistence,
		"{partitioning}", partitioning,
		"{last_read_at}", lastReadColumn,
	)
	var ddl []string
	if !have.queue {
		ddl = append([]string{names.Replace(queueTableSQL)}, partitions...)
	}
	if !have.archive {
		ddl = append(ddl, names.Replace(archiveTableSQL))
	}
	return ddl
}
