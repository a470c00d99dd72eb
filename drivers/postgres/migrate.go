package postgres

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
)

// grantsFromSQL lists the tables whose grants a new side table copies: those of every queue.
const grantsFromSQL = `SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace('pgmq') AND relkind IN ('r', 'p') AND (relname = 'meta' OR relname ~ '^q_')`

// shareSchemaSQL lets the roles whose grants are copied into the schema of the side tables.
var shareSchemaSQL = migrate.DoBlock(`DECLARE
	who text;
BEGIN
	PERFORM pg_advisory_xact_lock(hashtext('oneq.schema'));
	FOR who IN SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
		FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) a
		WHERE c.oid IN (` + grantsFromSQL + `)
		  AND a.grantee NOT IN (SELECT u.grantee FROM pg_namespace n, aclexplode(coalesce(n.nspacl, acldefault('n', n.nspowner))) u
		                        WHERE n.nspname = 'oneq' AND u.privilege_type = 'USAGE')
	LOOP
		EXECUTE 'GRANT USAGE ON SCHEMA oneq TO ' || who;
	END LOOP;
END`)

// prepareMigration creates the schema for the side tables.
func (s *store) prepareMigration(ctx context.Context) error {
	if err := s.setUp(ctx, true); err != nil {
		return err
	}
	return s.runBlock(ctx, shareSchemaSQL)
}

func (s *store) runBlock(ctx context.Context, sql string) error {
	return s.transact(ctx, usualLockWait, func(tx pgx.Tx) error { return execAll(ctx, tx, sql) })
}

func (s *store) Migrate(ctx context.Context, req driver.MigrateRequest) (driver.MigrateResult, error) {
	if req.Grant != "" {
		if err := s.checkRole(ctx, req.Grant); err != nil {
			return driver.MigrateResult{}, err
		}
	}
	applied, err := s.side.Migrate(ctx)
	if err == nil && req.Grant != "" {
		if err = s.runBlock(ctx, grantRoleSQL(req.Grant)); err != nil {
			err = fmt.Errorf("grant privileges to role %.100q: %w", req.Grant, err)
		}
	}
	return driver.MigrateResult{Applied: applied}, err
}

func checkRoleName(role string) error {
	if !utf8.ValidString(role) || strings.Contains(role, "\x00") {
		return fmt.Errorf("%w: %.100q cannot be the name of a role", driver.ErrInvalid, role)
	}
	return nil
}

// roleExistsSQL compares as text, because the server would cut a long name short, and takes
// the name public for every role.
func roleExistsSQL(role string) string {
	return "EXISTS (SELECT FROM pg_roles WHERE rolname::text = " + role + "::text)"
}

func (s *store) checkRole(ctx context.Context, role string) error {
	if err := checkRoleName(role); err != nil {
		return err
	}
	var exists bool
	err := s.run(ctx, nil, statement{sql: "SELECT " + roleExistsSQL("$1"), args: []any{role}, scan: into(&exists)})
	if err == nil && !exists {
		return fmt.Errorf("%w: the server has no role %.100q: create it first", driver.ErrInvalid, role)
	}
	return err
}

// grantRoleSQL lets a role use every feature. Later queues are covered if they are created
// by the granting role, or by a present owner of a queue whom that role may act for. The
// server only warns of a privilege that it could not grant, so the block checks the outcome.
func grantRoleSQL(role string) string {
	return migrate.DoBlock(`DECLARE
	who text := ` + literal(role) + `;
	creator text;
	denied text;
BEGIN
	IF NOT ` + roleExistsSQL("who") + ` THEN
		RAISE EXCEPTION 'the server has no role %: create it first', quote_ident(who);
	END IF;
	PERFORM pg_advisory_xact_lock(hashtext('oneq.schema'));
	EXECUTE format('GRANT USAGE ON SCHEMA pgmq, oneq TO %I', who);
	EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pgmq, oneq TO %I', who);
	EXECUTE format('GRANT SELECT ON ALL SEQUENCES IN SCHEMA pgmq TO %I', who);
	FOR creator IN SELECT quote_ident(current_user) UNION SELECT relowner::regrole::text FROM pg_class
		WHERE oid IN (` + grantsFromSQL + `)
		  AND pg_has_role(relowner, 'USAGE')
	LOOP
		EXECUTE format('ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA pgmq GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO %I', creator, who);
		EXECUTE format('ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA pgmq GRANT SELECT ON SEQUENCES TO %I', creator, who);
	END LOOP;
	SELECT min(c.oid::regclass::text) INTO denied FROM pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
		WHERE c.relnamespace IN (to_regnamespace('pgmq'), to_regnamespace('oneq')) AND c.relkind IN ('r', 'p')
		  AND NOT (has_table_privilege(who::name, c.oid, privilege) AND has_schema_privilege(who::name, c.relnamespace, 'USAGE'));
	IF denied IS NOT NULL THEN
		RAISE EXCEPTION 'role % may not grant the use of table %: run this as the owner of the table and its schema', quote_ident(current_user), denied
			USING ERRCODE = 'insufficient_privilege';
	END IF;
END`)
}
