package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/sidetable"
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
func (e *examination) examineSideTables(ctx context.Context, role string) error {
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
		return err
	}
	if cannotAdd {
		e.add(doctor.Warning, doctor.Privileges, "role "+role+" may not add the tables that settings, schedules, keys and groups need",
			"as an administrator, run: oneq migrate --grant ROLE")
	}
	if e.sideForbidden = len(forbidden) > 0; e.sideForbidden {
		e.add(doctor.Problem, doctor.Privileges, "role "+role+" lacks a privilege on "+strings.Join(forbidden, ", ")+", so it may ignore a pause or stall a group",
			"GRANT USAGE ON SCHEMA oneq TO "+role+"; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA oneq TO "+role)
	}
	return nil
}

// examineFollowers finds parked messages that no group will promote, as after a restore of
// the schema pgmq without the schema oneq.
func (e *examination) examineFollowers(ctx context.Context, t *table) error {
	hasGroups, err := e.side.Has(ctx, sidetable.Groups)
	if err != nil {
		return err
	}
	lost := t.sql("{parked}")
	if hasGroups {
		lost += fmt.Sprintf(" AND NOT EXISTS (SELECT FROM oneq.group_members WHERE queue_id = %d AND message_id = msg_id)", t.id)
	}
	var count int64
	if err := e.run.query(ctx, t.sql("SELECT count(*) FROM {queue} WHERE ")+lost).Scan(&count); err != nil || count == 0 {
		return err
	}
	e.add(doctor.Problem, doctor.Schema,
		fmt.Sprintf("queue %q has %d blocked messages whose groups are lost: restore the schema oneq, or release them out of order", t.name, count),
		t.sql("UPDATE {queue} SET vt = vt - {parked_for} WHERE ")+lost)
	return nil
}
