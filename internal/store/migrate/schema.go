package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Schema is the steps of one store. A step only adds tables, so it is safe to repeat, and
// earlier releases ignore it.
//
// A step counts as applied if its tables exist. The table "migrations" records each step, for
// people and for later steps that the catalog would not show.
type Schema struct {
	Dialect Dialect
	// Namespace is the Postgres schema of the tables, without quotes. If it is empty, the
	// search path decides.
	Namespace string
	// Prefix starts each table's name. It has only a-z, 0-9 and _.
	Prefix string
	// GrantsFrom is for Postgres. It is a query for the OIDs of existing tables. A role that may
	// select, insert, update or delete in one of those gets that privilege on each new table.
	GrantsFrom string
	Steps      []Step
}

// Step is a named part of a migration.
type Step struct {
	Name   string
	Tables []Table
}

// Table describes a table in the store's dialect.
type Table struct {
	// Name has no prefix.
	Name string
	// Columns is the inside of CREATE TABLE, with the primary key.
	Columns string
	// Index lists the columns of the secondary index, if there is one. See [Schema.IndexName].
	Index string
	// IndexWhere, unless it is empty, makes the secondary index partial on Postgres.
	IndexWhere string
	// Serial says that the database generates the primary key.
	Serial bool
}

// timeout bounds a step on MySQL, where a backup's lock can hold up CREATE TABLE, and where
// lock_wait_timeout cannot be set for one statement.
const timeout = 15 * time.Second

func (s Schema) ledger() Table {
	name := "VARCHAR(64)"
	if s.Dialect == MySQL {
		name = "VARBINARY(64)"
	}
	return Table{Name: "migrations", Columns: "\n\tname " + name + " NOT NULL PRIMARY KEY"}
}

// Name returns a table's name as a statement needs it.
func (s Schema) Name(table string) string {
	if s.Namespace != "" {
		return QuoteName(s.Namespace) + "." + s.Prefix + table
	}
	return s.Prefix + table
}

// IndexName returns the name of a table's secondary index.
func (s Schema) IndexName(table string) string { return s.Prefix + table + "_lookup" }

// TableNames returns the [Schema.Name] of every table, with the table of applied steps.
func (s Schema) TableNames() []string {
	names := []string{s.Name(s.ledger().Name)}
	for _, step := range s.Steps {
		for _, t := range step.Tables {
			names = append(names, s.Name(t.Name))
		}
	}
	return names
}

// Applied returns the names of the steps whose tables exist. It runs one query on the catalog,
// which needs no privilege and cannot fail for a missing table.
func (s Schema) Applied(ctx context.Context, conn Conn) ([]string, error) {
	var names []string
	for _, step := range s.Steps {
		for _, t := range step.Tables {
			names = append(names, "'"+s.Prefix+t.Name+"'")
		}
	}
	var query string
	switch {
	case s.Dialect == MySQL:
		query = `SELECT CONVERT(table_name USING binary) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name`
	case s.Dialect == SQLite:
		query = `SELECT name FROM pragma_table_list WHERE name`
	case s.Namespace == "":
		query = `SELECT relname::text FROM pg_catalog.pg_class WHERE pg_catalog.pg_table_is_visible(oid) AND relname`
	default:
		query = `SELECT relname::text FROM pg_catalog.pg_class
			WHERE relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = ` + QuoteText(s.Namespace) + `) AND relname`
	}
	found := map[string]bool{}
	err := conn.Query(ctx, query+` IN (`+strings.Join(names, ", ")+`)`, nil, func(r Row) error {
		var name string
		err := r.Scan(&name)
		found[name] = true
		return err
	})
	var applied []string
	for _, step := range s.Steps {
		if !slices.ContainsFunc(step.Tables, func(t Table) bool { return !found[s.Prefix+t.Name] }) {
			applied = append(applied, step.Name)
		}
	}
	return applied, err
}

// ExistingTables returns the [Schema.Name] of each table of the steps that are applied.
func (s Schema) ExistingTables(ctx context.Context, conn Conn) (names []string, err error) {
	applied, err := s.Applied(ctx, conn)
	for _, step := range s.Steps {
		if slices.Contains(applied, step.Name) {
			for _, t := range step.Tables {
				names = append(names, s.Name(t.Name))
			}
		}
	}
	return names, err
}

// Apply runs a step. On SQLite conn must be in a transaction, and on the servers it must not.
// Many processes may apply a step at once.
func (s Schema) Apply(ctx context.Context, conn Conn, step Step) error {
	if s.Dialect == MySQL {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	for _, statement := range s.statements(step) {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return Explain(step.Name, err)
		}
	}
	return nil
}

// Explain returns the error for a step that failed. It wraps [driver.ErrNeedsMigration] if a
// privilege was missing.
func Explain(step string, err error) error {
	if Denied(err) {
		return fmt.Errorf("%w: this role may not add the tables for %s: have an administrator run oneq migrate --grant ROLE: %w", driver.ErrNeedsMigration, step, err)
	}
	return fmt.Errorf("add the tables for %s: %w", step, err)
}

// Statements returns the statements of every step, for a script.
func (s Schema) Statements() []string {
	var statements []string
	for _, step := range s.Steps {
		for _, statement := range s.statements(step) {
			if !slices.Contains(statements, statement) {
				statements = append(statements, statement)
			}
		}
	}
	return statements
}

func (s Schema) statements(step Step) []string {
	tables := append([]Table{s.ledger()}, step.Tables...)
	record := `INTO ` + s.Name(s.ledger().Name) + ` (name) VALUES ('` + step.Name + `')`
	if s.Dialect == Postgres {
		return []string{s.postgresBlock(tables, `INSERT `+record+` ON CONFLICT DO NOTHING`)}
	}
	var statements []string
	for _, t := range tables {
		statements = append(statements, s.create(t, "IF NOT EXISTS ")...)
	}
	if s.Dialect == MySQL {
		return append(statements, `INSERT IGNORE `+record)
	}
	return append(statements, `INSERT OR IGNORE `+record)
}

func (s Schema) create(t Table, ifMissing string) []string {
	create := `CREATE TABLE ` + ifMissing + s.Name(t.Name) + ` (` + t.Columns
	switch {
	case s.Dialect == MySQL:
		if t.Index != "" {
			create += ",\n\tKEY " + s.IndexName(t.Name) + " (" + t.Index + ")"
		}
		return []string{create + "\n) ENGINE = InnoDB ROW_FORMAT = DYNAMIC"}
	case s.Dialect == SQLite && !t.Serial:
		create += "\n) WITHOUT ROWID"
	default:
		create += "\n)"
	}
	if t.Index == "" {
		return []string{create}
	}
	index := `CREATE INDEX ` + ifMissing + s.IndexName(t.Name) + ` ON ` + s.Name(t.Name) + ` (` + t.Index + `)`
	if s.Dialect == Postgres && t.IndexWhere != "" {
		index += ` WHERE ` + t.IndexWhere
	}
	return []string{create, index}
}

// postgresBlock returns a step as one statement, so that it is atomic on any connection. A
// table that exists is left alone, with its grants. to_regclass uses a cache, which can miss a
// table that was created during the wait for the lock, hence the exception handler.
func (s Schema) postgresBlock(tables []Table, record string) string {
	var b strings.Builder
	b.WriteString(`DECLARE
	g record;
	added text[] := '{}';
BEGIN
	PERFORM set_config('lock_timeout', '5s', true);
	PERFORM pg_advisory_xact_lock(hashtext('oneq.migrate'));
`)
	for _, t := range tables {
		name := QuoteText(s.Name(t.Name))
		create := strings.ReplaceAll(strings.Join(s.create(t, ""), ";\n"), "\n\t", "\n\t\t\t")
		fmt.Fprintf(&b, `	IF to_regclass(%s) IS NULL THEN BEGIN
		%s;
		added := added || %[1]s::text;
	EXCEPTION WHEN duplicate_table THEN NULL; END; END IF;
`, name, create)
	}
	if s.GrantsFrom != "" {
		fmt.Fprintf(&b, `	FOR g IN SELECT DISTINCT a.privilege_type, a.grantee, t.name
		FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) a, unnest(added) t (name)
		WHERE c.oid IN (%s) AND a.privilege_type IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE')
	LOOP
		EXECUTE format('GRANT %%s ON %%s TO %%s', g.privilege_type, g.name, CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END);
	END LOOP;
`, s.GrantsFrom)
	}
	b.WriteString("\tIF added <> '{}' THEN\n\t\t" + record + ";\n\tEND IF;\nEND")
	return DoBlock(b.String())
}
