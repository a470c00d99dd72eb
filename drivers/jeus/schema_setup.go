package jeus

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// tablesState is what checkTables finds.
type tablesState int

const (
	// tablesMissing also covers a table creation that stopped half way.
	tablesMissing tablesState = iota
	// tablesWithoutMetaRow means that every table exists but the meta row is missing, as
	// after a schema-only restore.
	tablesWithoutMetaRow
	tablesReady
)

func insertMeta(version int) statement {
	return stmt(`INSERT {ignore} INTO {meta} (server_name, version) VALUES (?, ?) {on conflict do nothing}`, serverName, version)
}

// setUp checks the tables, and creates them if they are missing.
func (s *store) setUp(ctx context.Context) error {
	var state tablesState
	err := s.readOnly(ctx, nil, func(s *session) (err error) {
		if state, err = s.checkTables(ctx); err == nil && state == tablesMissing {
			err = s.beforeCreate(ctx)
		}
		if err != nil || s.QueueLock != dialect.WriteLock {
			return err
		}
		return s.useWAL(ctx)
	})
	if err == nil && state == tablesWithoutMetaRow && opening.MayCreate(ctx, "") == nil {
		// Only earlier releases need the meta row, so a failure is ignored here.
		// inspectTables logs the missing row.
		_ = s.readOnly(ctx, nil, func(s *session) error { return s.execAll(ctx, insertMeta(formatVersion)) })
	}
	if err != nil || state != tablesMissing {
		return err
	}
	// Another process may be creating the tables too. To be safe against that, CREATE
	// TABLE IF NOT EXISTS needs the write lock on SQLite and an advisory lock on
	// Postgres. MySQL needs no lock.
	begin := s.defaultBegin
	switch s.QueueLock {
	case dialect.WriteLock:
		begin = []string{"BEGIN IMMEDIATE"}
	case dialect.AdvisoryLock:
		begin = []string{"BEGIN", fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", s.lockKey(""))}
	}
	err = retryAndExplain(ctx, func() error {
		return s.runner(begin).Tx(ctx, nil, func(conn sqldb.Querier) error {
			return (&session{store: s, conn: conn}).createTables(ctx)
		})
	})
	switch {
	case err == nil:
		return nil
	case s.kind == MySQL:
		err = s.mysql.ExplainCreate(ctx, s.db, err)
	case isDenied(err):
		err = fmt.Errorf("%w: open the store once as a role that may create tables in the first schema of search_path", err)
	}
	return fmt.Errorf("create the tables %s_*: %w", s.prefix, err)
}

// beforeCreate fails if the context or a setting forbids making the tables.
func (s *session) beforeCreate(ctx context.Context) error {
	switch s.kind {
	case Postgres:
		return s.beforeCreateOnPostgres(ctx)
	case MySQL:
		return s.mysql.BeforeCreate(ctx, s.conn)
	}
	return opening.MayCreate(ctx, fmt.Sprintf("the tables %s_* of the SQLite database", s.prefix))
}

// useWAL turns on WAL mode, in which SQLite's readers and its writer do not block each
// other. It checks the result, because SQLite can refuse without an error, most often
// for an in-memory database. Such a database would be lost when a cancelled call closes
// its connection.
func (s *session) useWAL(ctx context.Context) error {
	var mode string
	if _, err := s.queryOne(ctx, stmt(`PRAGMA journal_mode = WAL`), &mode); err != nil || mode == "wal" {
		return err
	}
	return fmt.Errorf("%w: the SQLite database stays in journal mode %q: it must be a file that can use WAL, not a temporary one or one in memory",
		driver.ErrInvalid, mode)
}

// createTables writes the meta row before it creates the other tables. MySQL commits
// each step separately, so after a crash that row tells the next process that the
// incomplete tables are oneq's and can be completed.
func (s *session) createTables(ctx context.Context) error {
	if state, err := s.checkTables(ctx); state != tablesMissing || err != nil {
		return err
	}
	steps := append(s.definition(schema[0]), insertMeta(0))
	for _, t := range schema[1:] {
		steps = append(steps, s.definition(t)...)
	}
	if s.kind == Postgres {
		steps = append(steps, stmt(`COMMENT ON TABLE {meta} IS '`+privateComment+`'`))
	}
	// The UPDATE names the primary key in its condition, because MySQL's
	// sql_safe_updates requires that.
	for _, step := range append(steps, stmt(`UPDATE {meta} SET version = ? WHERE server_name = ? AND version = 0`, formatVersion, serverName)) {
		if _, err := s.exec(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// checkTables reports the state of the tables, and fails if they are not oneq's. It
// only reads.
func (s *session) checkTables(ctx context.Context) (tablesState, error) {
	found, err := s.listTables(ctx)
	if err == nil && len(found) > 0 && found[0] != "meta" {
		// MySQL's list of tables is not a snapshot, and another process may be creating
		// them now. List them again.
		found, err = s.listTables(ctx)
	}
	switch {
	case err != nil || len(found) == 0:
		return tablesMissing, err
	case found[0] != "meta":
		return tablesMissing, s.foreignTablesError(fmt.Sprintf("there is %s_%s but no %[1]s_meta", s.prefix, found[0]))
	}
	type metaRow struct {
		server  sql.NullString
		version sql.NullInt64
	}
	var meta []metaRow
	err = s.queryEach(ctx, stmt(`SELECT server_name, version FROM {meta} LIMIT 2`), func(rows *sql.Rows) error {
		meta = append(meta, metaRow{})
		return rows.Scan(&meta[len(meta)-1].server, &meta[len(meta)-1].version)
	})
	// SQLite lists a view as a table, even if the view's own tables are gone.
	if isNoColumn(err) || sqliteerr.NoTable(err) {
		return tablesMissing, s.foreignTablesError(fmt.Sprintf("%s_meta is another program's: %v", s.prefix, err))
	} else if err != nil {
		return tablesMissing, fmt.Errorf("read %s_meta, which may be another program's: %w", s.prefix, err)
	}
	for _, row := range meta {
		if row.server.String != serverName {
			return tablesMissing, s.foreignTablesError(fmt.Sprintf("they belong to the server %.80q", row.server.String))
		}
	}
	switch {
	case len(meta) == 0 && len(found) > 1:
		return tablesWithoutMetaRow, s.checkColumns(ctx, found)
	case len(meta) == 0 || meta[0].version.Int64 == 0:
		return tablesMissing, nil
	case meta[0].version.Int64 != formatVersion:
		return tablesMissing, fmt.Errorf("%w: the tables %s_* have format %d, and this release reads format %d: use a newer oneq",
			driver.ErrFormat, s.prefix, meta[0].version.Int64, formatVersion)
	}
	return tablesReady, nil
}

// checkColumns tells oneq's tables from a JEUS broker's when there is no meta row. Only
// oneq's tables have the columns that oneq adds to JEUS's layout.
func (s *session) checkColumns(ctx context.Context, found []string) error {
	foreign := s.foreignTablesError(s.prefix + "_meta is empty")
	if len(found) < len(schema) {
		return foreign
	}
	for _, t := range schema {
		rows, err := s.conn.QueryContext(ctx, `SELECT * FROM `+s.tableName(t)+` LIMIT 0`)
		if err != nil {
			return err
		}
		names, err := rows.Columns()
		if err := errors.Join(err, rows.Close(), rows.Err()); err != nil {
			return err
		}
		if slices.ContainsFunc(t.columnNames(), func(name string) bool { return !slices.Contains(names, name) }) {
			return foreign
		}
	}
	return nil
}

func (s *store) foreignTablesError(reason string) error {
	return fmt.Errorf("%w: the tables %s_* are not oneq's (%s): choose another prefix", driver.ErrFormat, s.prefix, reason)
}

// listTables returns which of the schema's tables exist, in the schema's order. It
// ignores case, because JEUS writes table names in upper case.
func (s *session) listTables(ctx context.Context) ([]string, error) {
	all, err := queryColumn[string](ctx, s, stmt(s.ListTables))
	if err != nil {
		return nil, fmt.Errorf("list the database's tables: %w", err)
	}
	var found []string
	for _, t := range schema {
		if slices.ContainsFunc(all, func(name string) bool { return strings.EqualFold(name, s.tableName(t)) }) {
			found = append(found, t.name)
		}
	}
	return found, nil
}
