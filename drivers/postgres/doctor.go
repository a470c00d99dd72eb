package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

func (s *store) CheckHealth(ctx context.Context, _ driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	// If the server is read-only, withConn also replaces the connections, which may then
	// reach a new primary.
	return driver.CheckHealthResult{}, s.withConn(ctx, func(conn *pgx.Conn) error {
		return pgcheck.Writable(ctx, queryOn(conn))
	})
}

var _ doctor.Examiner = (*store)(nil)

// examination gathers the findings on privileges and the schema.
type examination struct {
	*store
	run      runner
	findings []doctor.Finding
	// sideForbidden says that the role lacks a privilege on a side table.
	sideForbidden bool
}

func (e *examination) add(severity doctor.Severity, area doctor.Area, detail, remedy string) {
	e.findings = append(e.findings, doctor.Finding{Severity: severity, Area: area, Detail: detail, Remedy: remedy})
}

func (e *examination) addDefects(defects ...defect) {
	for _, d := range defects {
		e.add(d.severity, doctor.Schema, d.detail, d.repair)
	}
}

// Examine implements [doctor.Examiner].
func (s *store) Examine(ctx context.Context) ([]doctor.Finding, error) {
	e := &examination{store: s, run: s.runner(ctx, nil).once}
	var connected string
	err := e.run.query(ctx, `SELECT format('connected to database %s of PostgreSQL %s as role %s',
		current_database(), current_setting('server_version'), current_user)`).Scan(&connected)
	if err != nil {
		return nil, err
	}
	if s.server.pooled {
		connected += ", through a pooler, so readers poll"
	}
	e.add(doctor.OK, doctor.Connection, connected, "")

	// Use a bare connection, because the driver's own lock timeout would hide the server's
	// setting.
	err = s.withConn(ctx, func(conn *pgx.Conn) error {
		settings, err := pgcheck.ExamineSettings(ctx, queryOn(conn))
		e.findings = append(e.findings, settings...)
		return err
	})
	if err != nil {
		return e.findings, err
	}
	clock, err := pgcheck.ExamineClock(ctx, e.run.query)
	if err != nil {
		return e.findings, err
	}
	e.findings = append(e.findings, clock)

	complete, err := e.examineStore(ctx)
	for _, healthy := range []doctor.Finding{
		{Severity: doctor.OK, Area: doctor.Privileges, Detail: "the role may use every queue, and create more"},
		{Severity: doctor.OK, Area: doctor.Schema, Detail: "every queue has its tables, indexes and row in pgmq.meta"},
	} {
		if complete && err == nil && !slices.ContainsFunc(e.findings, func(f doctor.Finding) bool { return f.Area == healthy.Area }) {
			e.findings = append(e.findings, healthy)
		}
	}
	return e.findings, err
}

// sharedGrantsSQL finds whether the role may read pgmq.meta and oneq.subscriptions.
const sharedGrantsSQL = `
	SELECT quote_ident(current_user),
	       coalesce(bool_and(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')) FILTER (WHERE n.nspname = 'pgmq'), true),
	       coalesce(bool_and(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')) FILTER (WHERE n.nspname = 'oneq'), true)
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE (n.nspname, c.relname) IN (('pgmq', 'meta'), ('oneq', 'subscriptions'))`

// examineStore checks privileges and the schema. complete is false if the role cannot list
// the queues.
func (e *examination) examineStore(ctx context.Context) (complete bool, err error) {
	var found schema
	err = e.withConn(ctx, func(conn *pgx.Conn) (err error) {
		found, err = readSchema(ctx, conn)
		return err
	})
	if err != nil {
		return false, err
	}
	role, grants, err := e.createGrants(ctx)
	if err != nil {
		return false, err
	}
	if grants != "" {
		e.add(doctor.Warning, doctor.Privileges, "role "+role+" may not create queues, so each queue's dead-letter queue must be created for it", grants)
	}
	var readsMeta, readsSubscriptions bool
	if err := e.run.query(ctx, sharedGrantsSQL).Scan(&role, &readsMeta, &readsSubscriptions); err != nil {
		return false, err
	}
	// The finding on the side tables covers all of their schema.
	if err := e.examineSideTables(ctx, role); err != nil {
		return false, err
	}
	if !readsSubscriptions && !e.sideForbidden {
		e.add(doctor.Warning, doctor.Privileges, "role "+role+" may not use topics",
			"GRANT USAGE ON SCHEMA oneq TO "+role+"; GRANT SELECT, INSERT, UPDATE, DELETE ON oneq.subscriptions TO "+role)
	}
	if !readsMeta {
		e.add(doctor.Problem, doctor.Privileges, "role "+role+" may not read pgmq.meta, and so can use no queue", allGrantsSQL(role))
		return false, nil
	}
	if found.meta {
		if hidden, err := e.examineShared(ctx, "pgmq.meta"); err != nil || hidden {
			return false, err
		}
	}
	if found.meta && found.subscriptions && readsSubscriptions {
		if err := e.examineSubscriptions(ctx, found); err != nil {
			return false, err
		}
	}
	return true, e.examineQueues(ctx, found)
}

// examineShared checks pgmq.meta or oneq.subscriptions, and reports whether its rows are hidden.
func (e *examination) examineShared(ctx context.Context, table string) (hidden bool, err error) {
	rowSecurity, err := pgcheck.ExamineRowSecurity(ctx, e.run.query, table)
	if err != nil {
		return false, err
	}
	e.findings = append(e.findings, rowSecurity...)
	defects, err := identityDefects(e.run, table)
	for _, d := range defects {
		// This is only a warning, because sending and reading never change these rows.
		d.severity = doctor.Warning
		e.addDefects(d)
	}
	return len(rowSecurity) > 0 && rowSecurity[0].Severity == doctor.Problem, err
}

const endedSubscriptionsSQL = `
	SELECT s.topic, s.queue_name FROM oneq.subscriptions s JOIN pgmq.meta m USING (queue_name)
	WHERE m.created_at <> s.queue_created_at ORDER BY 1, 2`

func (e *examination) examineSubscriptions(ctx context.Context, found schema) error {
	if _, err := e.examineShared(ctx, "oneq.subscriptions"); err != nil {
		return err
	}
	if !found.hasFormatComment {
		e.add(doctor.Warning, doctor.Schema, "table oneq.subscriptions has lost the comment that gives the store's format", formatCommentSQL)
	}
	if keyed, err := hasIndex(e.run, "oneq.subscriptions", "queue_name"); err != nil {
		return err
	} else if !keyed {
		e.addDefects(subscriptionsKeyDefect)
	}
	return e.run(statement{sql: endedSubscriptionsSQL, scan: func(r row) error {
		var topic, queue string
		err := r.Scan(&topic, &queue)
		e.add(doctor.Warning, doctor.Schema,
			fmt.Sprintf("queue %q gets nothing from topic %q, because another program made the queue or its row in pgmq.meta again", queue, topic),
			"UPDATE oneq.subscriptions s SET queue_created_at = m.created_at FROM pgmq.meta m WHERE m.queue_name = s.queue_name AND s.queue_name = "+literal(queue))
		return err
	}})
}

// tableNamesSQL lists the names of the queues that have a table in pgmq's schema.
const tableNamesSQL = `
	SELECT ARRAY(SELECT DISTINCT substr(relname, 3) FROM pg_class
	             WHERE relnamespace = to_regnamespace('pgmq') AND relkind IN ('r', 'p') AND NOT relispartition AND relname ~ '^q_')`

func (e *examination) examineQueues(ctx context.Context, found schema) error {
	var names, listed []string
	if err := e.run(statement{sql: tableNamesSQL, scan: into(&names)}); err != nil {
		return err
	}
	if found.meta {
		if err := e.run(statement{sql: "SELECT ARRAY(SELECT queue_name::text FROM pgmq.meta)", scan: into(&listed)}); err != nil {
			return err
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, listed...)))) {
		err := e.examineQueue(ctx, name)
		if lockTimedOut(err) {
			e.add(doctor.Problem, doctor.Schema, fmt.Sprintf("another transaction has locked queue %q, and calls wait for it", name),
				"end that transaction; this finds it: SELECT pid, mode, granted FROM pg_locks WHERE relation = "+literal(inPgmq(strings.ToLower("q_"+name)))+"::regclass")
		} else if err != nil && !pgdb.Missing(err) {
			return fmt.Errorf("examine queue %q: %w", name, err)
		}
	}
	return nil
}

// queueFactsSQL checks privileges, pgmq's notify trigger, autovacuum and the sequence's
// settings. Its arguments are a queue's table, archive and sequence.
const queueFactsSQL = `
	SELECT (SELECT bool_and(has_table_privilege($1::text, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
	           AND (SELECT bool_and(has_table_privilege($2::text, p)) FROM unnest('{SELECT,INSERT,DELETE}'::text[]) p)
	           AND has_sequence_privilege($3::text, 'SELECT'),
	       EXISTS (SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
	               WHERE t.tgrelid = q.oid AND t.tgenabled <> 'D' AND p.proname = 'notify_queue_listeners'),
	       EXISTS (SELECT FROM pg_options_to_table(q.reloptions) WHERE option_name = 'autovacuum_enabled' AND option_value ~* '^(f|of|n|0)'),
	       EXISTS (SELECT FROM pg_sequence WHERE seqrelid = to_regclass($3::text) AND (seqincrement <> 1 OR seqcache <> 1 OR seqcycle))
	FROM pg_class q WHERE q.oid = $1::text::regclass`

func (e *examination) examineQueue(ctx context.Context, name string) error {
	l, err := readLayout(name, e.run)
	if errors.Is(err, driver.ErrNoQueue) {
		return e.examineParts(ctx, name)
	} else if err != nil {
		return err
	}
	if err := l.checkFormat(); err != nil {
		e.add(doctor.Problem, doctor.Schema, fmt.Sprintf("queue %q cannot be used", name), err.Error())
		return nil
	}
	t, queue, archive := newTable(l), inPgmq(l.queue), inPgmq(l.archive)
	if l.rowSecurity || l.archiveRowSecurity {
		rowSecurity, err := pgcheck.ExamineRowSecurity(ctx, e.run.query, queue, archive)
		if err != nil {
			return err
		}
		e.findings = append(e.findings, rowSecurity...)
	}
	var granted, notifies, unvacuumed, irregularIDs bool
	if err := e.run.query(ctx, queueFactsSQL, queue, archive, l.sequence).Scan(&granted, &notifies, &unvacuumed, &irregularIDs); err != nil {
		return err
	}
	if !granted {
		e.add(doctor.Problem, doctor.Privileges, fmt.Sprintf("role %s lacks a privilege on queue %q", l.role, name), t.grantSQL())
	}
	if notifies {
		e.add(doctor.Warning, doctor.Schema,
			fmt.Sprintf("pgmq's enable_notify_insert is on for queue %q: an open transaction that has sent to it can make all other senders wait", name),
			"SELECT pgmq.disable_notify_insert("+literal(name)+")")
	}
	if unvacuumed {
		e.add(doctor.Problem, doctor.Schema, "autovacuum is off for table "+queue+", so reads slow down until they stall",
			"ALTER TABLE "+queue+" RESET (autovacuum_enabled)")
	}
	if irregularIDs {
		e.add(doctor.Warning, doctor.Schema, "sequence "+l.sequence+" does not count up by one, so IDs may not rise and Total is wrong",
			"ALTER SEQUENCE "+l.sequence+" INCREMENT 1 CACHE 1 NO CYCLE")
	}
	if l.unlogged {
		e.add(doctor.Warning, doctor.Schema, fmt.Sprintf("queue %q is unlogged: a crash of the server or a failover empties it", name),
			"if its messages must outlast that, move them to a queue that was created without the option")
	}
	if l.ownPartitions {
		found, err := t.readPartitions(e.run)
		if err != nil {
			return err
		}
		for _, p := range found.list {
			if p.foreign {
				e.addDefects(found.ownerDefect(p))
			}
		}
	}
	if granted && !e.sideForbidden {
		if err := e.examineFollowers(ctx, t); err != nil {
			return err
		}
	}
	defects, err := queueDefects(e.run, t)
	e.addDefects(defects...)
	if !granted && pgcheck.Code(err) == pgcheck.InsufficientPrivilege {
		return nil
	}
	return err
}

func (e *examination) examineParts(ctx context.Context, name string) error {
	p, err := readParts(ctx, e.run, name)
	if err != nil || p.damage() == "" {
		return err
	}
	remedy := "oneq create " + name
	// Create takes only portable names.
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		remedy = "SELECT pgmq.create(" + literal(name) + ")"
	}
	e.add(doctor.Problem, doctor.Schema, fmt.Sprintf("queue %q cannot be used: %s", name, p.damage()), remedy)
	return nil
}
