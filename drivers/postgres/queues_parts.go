package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// parts says which pieces of a queue exist. A restore or a schema tool can leave the
// tables without their row in pgmq.meta, or the row without a table.
type parts struct {
	queueTable, archiveTable string
	// queue and archive say that those tables exist, with pgmq's columns.
	queue, archive bool
	ownPartitions  bool
	// meta says that pgmq.meta exists, and listed that it has a row for the queue. otherCase
	// says that it has a row whose name differs only in case.
	meta, listed, otherCase   bool
	metaRowSecurity           bool
	pgmqDrops, mayUnsubscribe bool
}

// partsSQL reads the catalog's tables directly, because the lookup functions can be stale
// (see [schemaSQL]).
const partsSQL = `
	WITH relation AS MATERIALIZED (
		SELECT c.oid, n.oid AS schema, n.nspname || '.' || c.relname AS name,
		       (SELECT count(*) = 3 FROM pg_attribute WHERE attrelid = c.oid AND attname IN ('msg_id', 'read_ct', 'vt')) AS of_messages
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = ANY (ARRAY['meta', 'subscriptions', lower('q_' || $1::text), lower('a_' || $1::text),
		                             lower('q_' || $1::text) || '$default']::name[])
		  AND n.nspname IN ('pgmq', 'oneq') AND c.relkind IN ('r', 'p') AND (NOT c.relispartition OR c.relname = lower('q_' || $1::text) || '$default')
	)
	SELECT lower('q_' || $1::text), lower('a_' || $1::text),
	       EXISTS (SELECT FROM relation WHERE name = 'pgmq.' || lower('q_' || $1::text)::name AND of_messages),
	       EXISTS (SELECT FROM relation WHERE name = 'pgmq.' || lower('a_' || $1::text)::name AND of_messages),
	       EXISTS (SELECT FROM relation WHERE name = 'pgmq.' || lower('q_' || $1::text) || '$default'),
	       EXISTS (SELECT FROM relation WHERE name = 'pgmq.meta'),
	       EXISTS (SELECT FROM relation WHERE name = 'pgmq.meta' AND row_security_active(oid)),
	       to_regprocedure('pgmq.drop_queue(text)') IS NOT NULL,
	       EXISTS (SELECT FROM relation WHERE name = 'oneq.subscriptions' AND has_schema_privilege(schema, 'USAGE')
	                 AND has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'DELETE'))`

// listedSQL compares table names after the server has truncated them, so that a long name
// is not taken for the owner of another queue's tables.
const listedSQL = `
	SELECT coalesce(bool_or(queue_name = $1::text), false), coalesce(bool_or(queue_name <> $1::text), false)
	FROM pgmq.meta WHERE lower('q_' || queue_name)::name = lower('q_' || $1::text)::name`

// readParts fails if row-level security may be hiding the queue's row.
func readParts(ctx context.Context, run runner, name string) (parts, error) {
	var p parts
	err := run(statement{sql: partsSQL, args: []any{name}, scan: into(&p.queueTable, &p.archiveTable,
		&p.queue, &p.archive, &p.ownPartitions, &p.meta, &p.metaRowSecurity, &p.pgmqDrops, &p.mayUnsubscribe)})
	if err != nil || !p.meta {
		return p, err
	}
	if err := run(statement{sql: listedSQL, args: []any{name}, scan: into(&p.listed, &p.otherCase)}); err != nil {
		return p, err
	}
	if p.metaRowSecurity && !p.listed {
		// Even a valid per-tenant policy may hide the row of another tenant who owns these
		// tables.
		p.otherCase = true
		return p, pgcheck.RowSecurity(ctx, run.query, "pgmq.meta")
	}
	return p, nil
}

// tables returns the qualified names of the queue's tables that exist.
func (p parts) tables() (names []string) {
	if p.queue {
		names = append(names, inPgmq(p.queueTable))
	}
	if p.archive {
		names = append(names, inPgmq(p.archiveTable))
	}
	return names
}

// restorable reports whether a table of the queue is left.
func (p parts) restorable() bool { return !p.otherCase && (p.queue || p.archive) }

// damage describes what is missing from a queue that exists only in part. For any other
// queue it returns "".
func (p parts) damage() string {
	switch {
	case p.listed && !p.queue:
		return "pgmq.meta lists the queue, but table " + inPgmq(p.queueTable) + " is gone"
	case p.listed && !p.archive:
		return "pgmq.meta lists the queue, but table " + inPgmq(p.archiveTable) + " is gone"
	case !p.listed && !p.otherCase && (p.queue || p.archive):
		return "table " + p.tables()[0] + " exists, but pgmq.meta does not list the queue, as after a restore of the schema alone"
	}
	return ""
}

// explainMissing returns the error for a queue that [readLayout] did not find. The error
// says if parts of the queue are left.
func explainMissing(ctx context.Context, run runner, name string) error {
	p, err := readParts(ctx, run, name)
	switch {
	case err != nil:
		return unsentError{err}
	case p.damage() != "":
		return fmt.Errorf("%w: %s: Create restores the queue, and Drop removes what is left", driver.ErrNoQueue, p.damage())
	}
	return driver.ErrNoQueue
}

// listSQL returns the statement that adds a queue's row to pgmq.meta, with the options
// that its table shows. createdAt is an SQL expression.
func listSQL(name, table, createdAt string) string {
	return fmt.Sprintf(`INSERT INTO pgmq.meta (queue_name, is_partitioned, is_unlogged, created_at) `+
		`SELECT %s, bool_or(relkind = 'p'), bool_or(relpersistence = 'u'), %s FROM pg_class `+
		`WHERE oid = %[3]s::regclass OR oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = %[3]s::regclass)`,
		literal(name), createdAt, literal(table))
}

// restoreQueue recreates the missing parts of a queue that still has a table, and keeps
// its messages.
func restoreQueue(ctx context.Context, tx pgx.Tx, req driver.CreateRequest, p parts) error {
	if !p.queue || !p.archive {
		if err := createTables(ctx, tx, req, p); err != nil {
			return err
		}
	}
	if !p.queue {
		if err := execAll(ctx, tx, readIndexSQL(p.queueTable+"$read_idx", p.queueTable)); err != nil {
			return err
		}
	}
	if p.listed {
		return nil
	}
	createdAt := "now()"
	if p.mayUnsubscribe {
		// A subscription is valid only while its queue_created_at equals this time, so reuse
		// that value.
		createdAt = "coalesce((SELECT queue_created_at FROM oneq.subscriptions WHERE queue_name = " + literal(req.Queue) + "), now())"
	}
	return execAll(ctx, tx, listSQL(req.Queue, inPgmq(p.queueTable), createdAt))
}
