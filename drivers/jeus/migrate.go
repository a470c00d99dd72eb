package jeus

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// Migrate adds the side tables. All queues share the tables, so a grant covers later queues too.
func (s *store) Migrate(ctx context.Context, req driver.MigrateRequest) (result driver.MigrateResult, err error) {
	// The first grant finds a role that does not exist, before anything has changed.
	if err := s.grant(ctx, req.Grant, s.tableNames()); err != nil {
		return result, err
	}
	if result.Applied, err = s.side.Migrate(ctx); err != nil {
		return result, err
	}
	return result, s.grant(ctx, req.Grant, s.sideConfig().Schema().TableNames())
}

func (s *store) grant(ctx context.Context, role string, tables []string) error {
	statements, err := s.grantStatements(role, tables)
	if len(statements) == 0 || err != nil {
		return err
	}
	return s.readOnly(ctx, nil, func(s *session) error {
		if s.kind == MySQL {
			return mysqlcheck.Grant(ctx, s.conn, role, tables...)
		}
		_, err := s.conn.ExecContext(ctx, statements[0])
		if hasSQLState(err, pgcheck.UndefinedObject) {
			return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
		}
		return err
	})
}

// grantStatements returns the statements that let a role read and write tables. There are none
// if role is empty.
func (s *store) grantStatements(role string, tables []string) ([]string, error) {
	switch {
	case role == "":
		return nil, nil
	case s.kind == SQLite:
		return nil, fmt.Errorf("%w: SQLite has no roles: a user who may write the database's files can use every feature", driver.ErrInvalid)
	case s.kind == MySQL:
		return mysqlcheck.GrantStatements(role, tables...)
	case !utf8.ValidString(role) || strings.ContainsRune(role, 0):
		return nil, fmt.Errorf("%w: %.100q is not the name of a role", driver.ErrInvalid, role)
	}
	quoted := make([]string, len(tables))
	for i, table := range tables {
		quoted[i] = migrate.QuoteText(table)
	}
	// The role is looked up first, because GRANT would take "public" for everyone and would cut a
	// long name short. The result is checked, because a GRANT that is not allowed may only warn.
	return []string{migrate.DoBlock(`DECLARE
	wanted text := ` + migrate.QuoteText(role) + `;
	r oid := (SELECT oid FROM pg_roles WHERE rolname::text = wanted);
	t record;
BEGIN
	IF r IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('the server has no role %I: create it first', wanted);
	END IF;
	FOR t IN SELECT oid::regclass AS name, relnamespace FROM pg_class WHERE oid = ANY (ARRAY[` + strings.Join(quoted, ", ") + `]::regclass[]) LOOP
		IF NOT has_schema_privilege(r, t.relnamespace, 'USAGE') THEN
			EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', t.relnamespace::regnamespace, wanted);
		END IF;
		EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %I', t.name, wanted);
		IF NOT has_schema_privilege(r, t.relnamespace, 'USAGE')
		   OR EXISTS (SELECT FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p WHERE NOT has_table_privilege(r, t.name::oid, p)) THEN
			RAISE insufficient_privilege USING MESSAGE = format('only the owner of %s and of its schema may grant privileges on it', t.name);
		END IF;
	END LOOP;
END`)}, nil
}

// copyGrants gives the side tables the grants of the delivery table, on MySQL.
func (s *store) copyGrants(ctx context.Context) error {
	return s.readOnly(ctx, nil, func(s *session) error {
		tables, err := s.existingSideTables(ctx)
		if err != nil {
			return err
		}
		var names []string
		for _, t := range tables {
			names = append(names, t.name)
		}
		denied, err := mysqlcheck.CopyGrants(ctx, s.conn, s.prefix+"_dmsg", names...)
		if len(denied) > 0 {
			s.logger.WarnContext(ctx, "oneq: other accounts cannot use the tables that were just added", "remedy", strings.Join(denied, "; "))
		}
		return err
	})
}

// existingSideTables returns the side tables of the steps that are applied.
func (s *session) existingSideTables(ctx context.Context) (tables []tableNeed, err error) {
	names, err := s.sideConfig().Schema().ExistingTables(ctx, sideConn{s})
	for _, name := range names {
		tables = append(tables, tableNeed{name: name, column: "queue_id", privileges: allPrivileges})
	}
	return tables, err
}
