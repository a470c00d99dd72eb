package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// grantSQL returns the statements that let the client's role use a queue.
func (t *table) grantSQL() string {
	return t.sql("GRANT SELECT, INSERT, UPDATE, DELETE ON {queue}, {archive} TO ") + t.role +
		t.sql("; GRANT SELECT ON SEQUENCE {sequence} TO ") + t.role
}

// checkMaySend fails, with the remedy, unless the role may add messages to a queue.
func (s *store) checkMaySend(ctx context.Context, t *table) error {
	var may bool
	err := s.run(ctx, nil, statement{
		sql:  "SELECT has_any_column_privilege($1::text, 'INSERT') AND has_column_privilege($1::text, 'msg_id', 'SELECT')",
		args: []any{inPgmq(t.queue)},
		scan: into(&may),
	})
	if err != nil || may {
		return cmp.Or(err, t.sendErr)
	}
	return fmt.Errorf("role %s lacks INSERT or SELECT on %s: as the queue's owner, run: %s", t.role, inPgmq(t.queue), t.grantSQL())
}

// createGrantsSQL lists the grants that the role needs to create a queue, and lacks.
const createGrantsSQL = `
	SELECT quote_ident(current_user), array_remove(ARRAY[
		CASE WHEN n.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
		     THEN 'CREATE ON DATABASE ' || quote_ident(current_database()) END,
		CASE WHEN NOT has_schema_privilege(n.oid, 'CREATE') THEN 'CREATE ON SCHEMA pgmq' END,
		CASE WHEN NOT has_table_privilege(m.oid, 'INSERT') THEN 'INSERT ON pgmq.meta' END], NULL)
	FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = 'pgmq'
	LEFT JOIN pg_class m ON m.relnamespace = n.oid AND m.relname = 'meta'`

// createGrants returns the statements that would let the role create queues, or "" if it may.
func (s *store) createGrants(ctx context.Context) (role, sql string, err error) {
	var grants []string
	err = s.run(ctx, nil, statement{sql: createGrantsSQL, scan: into(&role, &grants)})
	for i, grant := range grants {
		grants[i] = "GRANT " + grant + " TO " + role
	}
	return role, strings.Join(grants, "; "), err
}

// checkMayCreate fails, with the remedy, unless the role may create a queue.
func (s *store) checkMayCreate(ctx context.Context) error {
	role, sql, err := s.createGrants(ctx)
	if err != nil || sql == "" {
		return err
	}
	return fmt.Errorf("role %s may not create queues: create this one with a role that may, or run: %s", role, sql)
}

func metaGrantSQL(role string) string {
	return "GRANT USAGE ON SCHEMA pgmq TO " + role + "; GRANT SELECT ON pgmq.meta TO " + role
}

// allGrantsSQL returns the grants for every existing queue, and for the queues that the
// granting role creates later.
func allGrantsSQL(role string) string {
	return strings.Join([]string{
		"GRANT USAGE ON SCHEMA pgmq",
		"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pgmq",
		"GRANT SELECT ON ALL SEQUENCES IN SCHEMA pgmq",
		"ALTER DEFAULT PRIVILEGES IN SCHEMA pgmq GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES",
		"ALTER DEFAULT PRIVILEGES IN SCHEMA pgmq GRANT SELECT ON SEQUENCES",
	}, " TO "+role+"; ") + " TO " + role
}

// explainForbidden adds the needed grants to the error of a role that may not read
// pgmq.meta.
func explainForbidden(ctx context.Context, run runner, failure error) error {
	var role string
	if run.query(ctx, "SELECT quote_ident(current_user)").Scan(&role) != nil {
		return failure
	}
	return fmt.Errorf("%w: as the schema's owner, run: %s", failure, metaGrantSQL(role))
}
