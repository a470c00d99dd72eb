package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
)

// format is the version of this driver's additions to pgmq's layout. It is stored in the
// comment on table oneq.subscriptions, which any role may read.
const (
	format        = 1
	formatComment = "oneq format %d"
)

// metaSQL sets a replica identity because pgmq's layout has no primary key. With neither,
// the server refuses deletes if a publication covers all tables.
const metaSQL = `
	CREATE TABLE pgmq.meta (
		queue_name     varchar UNIQUE NOT NULL,
		is_partitioned boolean NOT NULL,
		is_unlogged    boolean NOT NULL,
		created_at     timestamptz DEFAULT now() NOT NULL
	);
	ALTER TABLE pgmq.meta REPLICA IDENTITY FULL`

// subscriptionsSQL has no foreign key, which would block dropping or restoring pgmq. A row
// is valid only while queue_created_at matches pgmq.meta, so a subscription also ends when
// another program drops its queue.
const subscriptionsSQL = `
	CREATE TABLE oneq.subscriptions (
		queue_name       text PRIMARY KEY,
		queue_created_at timestamptz NOT NULL,
		topic            text NOT NULL,
		selector         text NOT NULL,
		client_id        text NOT NULL
	);
	CREATE INDEX ON oneq.subscriptions (topic)`

// schemaSQL reads the catalog's tables directly. Lookup functions such as to_regclass use
// a cache, which can miss objects created while this client waited for a lock.
const schemaSQL = `
	WITH relation AS (
		SELECT c.oid, n.nspname,
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS columns
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname IN ('meta', 'subscriptions')
		  AND (n.nspname, c.relname) IN (('pgmq', 'meta'), ('oneq', 'subscriptions'))
	)
	SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'pgmq'),
	       EXISTS (SELECT FROM pg_namespace WHERE nspname = 'oneq'),
	       (SELECT columns FROM relation WHERE nspname = 'pgmq'),
	       (SELECT columns FROM relation WHERE nspname = 'oneq'),
	       coalesce((SELECT obj_description(oid, 'pg_class') FROM relation WHERE nspname = 'oneq'), ''),
	       coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = 'oneq'),
	                has_database_privilege(current_database(), 'CREATE'))`

// schema says which of the shared objects exist.
type schema struct {
	pgmq, oneq, meta, subscriptions bool
	mayAddSubscriptions             bool
	// hasFormatComment says that oneq.subscriptions has the comment with the format version.
	hasFormatComment bool
}

// readSchema fails if the shared tables belong to another program or have a newer format.
func readSchema(ctx context.Context, conn *pgx.Conn) (schema, error) {
	var (
		s                   schema
		meta, subscriptions []string
		comment             string
		version             int
	)
	err := conn.QueryRow(ctx, schemaSQL, pgx.QueryExecModeExec).
		Scan(&s.pgmq, &s.oneq, &meta, &subscriptions, &comment, &s.mayAddSubscriptions)
	if err != nil {
		return s, err
	}
	s.meta, s.subscriptions = meta != nil, subscriptions != nil
	_, err = fmt.Sscanf(comment, formatComment, &version)
	if s.hasFormatComment = err == nil; s.hasFormatComment && version > format {
		return s, fmt.Errorf("%w: the database has oneq's format %d, newer than format %d of this program: upgrade it", driver.ErrFormat, version, format)
	}
	if s.meta && !containsAll(meta, "queue_name", "is_partitioned", "is_unlogged", "created_at") {
		return s, fmt.Errorf("%w: table pgmq.meta is not pgmq's: use another database", driver.ErrFormat)
	}
	if s.subscriptions && !containsAll(subscriptions, "queue_name", "queue_created_at", "topic", "selector", "client_id") {
		return s, fmt.Errorf("%w: table oneq.subscriptions is another program's: use another database", driver.ErrFormat)
	}
	return s, nil
}

func containsAll(have []string, want ...string) bool {
	return !slices.ContainsFunc(want, func(column string) bool { return !slices.Contains(have, column) })
}

// missing returns the statements that create the missing objects. Unless needTopics is
// set, it skips oneq.subscriptions for a role that may not create it.
func (s schema) missing(needTopics bool) []string {
	var ddl []string
	if !s.pgmq {
		ddl = append(ddl, "CREATE SCHEMA pgmq")
	}
	if !s.meta {
		ddl = append(ddl, metaSQL)
	}
	if s.subscriptions || !needTopics && !s.mayAddSubscriptions {
		return ddl
	}
	if !s.oneq {
		ddl = append(ddl, "CREATE SCHEMA oneq")
	}
	return append(ddl, subscriptionsSQL, formatCommentSQL)
}

var formatCommentSQL = fmt.Sprintf("COMMENT ON TABLE oneq.subscriptions IS '"+formatComment+"'", format)

// setUp creates the shared objects, under an advisory lock because other clients may be
// doing the same.
func (s *store) setUp(ctx context.Context, needTopics bool) error {
	return s.transact(ctx, usualLockWait, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext('oneq.schema'))"); err != nil {
			return err
		}
		found, err := readSchema(ctx, tx.Conn())
		if err != nil {
			return err
		}
		return execAll(ctx, tx, found.missing(needTopics)...)
	})
}

func execAll(ctx context.Context, tx pgx.Tx, statements ...string) error {
	for _, sql := range statements {
		if _, err := tx.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}
