package postgres

import (
	"context"
	"strings"

	"github.com/oneq-go/queue/internal/store/doctor"
)

// sideTablesSQL returns those of the side tables $1 that the role lacks a privilege on, and
// whether it can do nothing about one that is missing.
const sideTablesSQL = `
	WITH side AS MATERIALIZED (
		SELECT 'oneq.' || t.name AS name, c.oid, n.oid AS schema FROM unnest($1::text[]) t (name)
		LEFT JOIN pg_namespace n ON n.nspname = 'oneq' LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.name
	)
	SELECT ARRAY(SELECT name FROM side WHERE oid IS NOT NULL AND NOT (has_schema_privilege(schema, 'USAGE') AND (
	             SELECT bool_and(has_table_privilege(oid, p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p))),
	       EXISTS (SELECT FROM side WHERE oid IS NULL
	               AND NOT coalesce(has_schema_privilege(schema, 'CREATE'), has_database_privilege(current_database(), 'CREATE')))`

// examineSideTables checks that the role can use records, keys and groups. role is quoted.
func (e *examination) examineSideTables(ctx context.Context, role string) (anyForbidden bool, err error) {
	var (
		names, forbidden []string
		cannotAdd        bool
	)
	for _, step := range sideConfig.Schema().Steps {
		for _, t := range step.Tables {
			names = append(names, t.Name)
		}
	}
	if err := e.run.query(ctx, sideTablesSQL, names).Scan(&forbidden, &cannotAdd); err != nil {
		return false, err
	}
	if cannotAdd {
		e.add(doctor.Warning, doctor.Privileges, "role "+role+" may not add the tables that settings, schedules, keys and groups need",
			"as an administrator, run: oneq migrate --grant ROLE")
	}
	if tables := strings.Join(forbidden, ", "); tables != "" {
		e.add(doctor.Problem, doctor.Privileges, "role "+role+" lacks a privilege on "+tables+", so it may ignore a pause or stall a group",
			"GRANT USAGE ON SCHEMA oneq TO "+role+"; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA oneq TO "+role)
	}
	return len(forbidden) > 0, nil
}
