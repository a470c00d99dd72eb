package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// Restores and schema tools can lose indexes, keys, the state of a sequence, or single
// rows. The checks in this file find such damage, and report the SQL that repairs it.
// The driver never runs that SQL itself, because building an index can take a long
// time.

func schemaProblem(detail string, statements ...string) doctor.Finding {
	return doctor.Finding{Severity: doctor.Problem, Area: doctor.Schema, Detail: detail, Remedy: strings.Join(statements, "; ")}
}

// inspectTables logs any damage to the tables when the store opens. It fails only for
// damage that would silently lose messages, so that a damaged store can still be
// drained.
func (s *store) inspectTables(ctx context.Context) error {
	var findings []doctor.Finding
	err := s.readOnly(ctx, nil, func(s *session) (err error) {
		if findings, err = s.examineEngines(ctx); len(findings) > 0 {
			return fmt.Errorf("%w: %s: run %s", driver.ErrInvalid, findings[0].Detail, findings[0].Remedy)
		} else if err != nil {
			return err
		}
		findings, err = s.examineTables(ctx)
		return err
	})
	// A missing privilege is not an error here: a role that only sends, for example,
	// need not read every table.
	if err != nil && !isDenied(err) {
		return err
	}
	var repairs []string
	for _, f := range findings {
		s.logger.WarnContext(ctx, "oneq: "+f.Detail, "remedy", f.Remedy)
		repairs = append(repairs, f.Remedy)
	}
	s.repairs = strings.Join(repairs, "; ")
	return nil
}

// examineSchema returns the findings for the area doctor.Schema.
func (s *session) examineSchema(ctx context.Context) (findings []doctor.Finding, _ error) {
	for _, examine := range []func(context.Context) ([]doctor.Finding, error){s.examineEngines, s.examineTables, s.examineSubscriberRows, s.examineFollowers} {
		more, err := examine(ctx)
		findings = append(findings, more...)
		// A missing table and a missing privilege are reported by other checks.
		if err != nil && (isNoTable(err) || isDenied(err)) {
			return findings, nil
		} else if err != nil {
			return findings, err
		}
	}
	return doctor.OrOK(findings, doctor.Schema, "the tables have their keys, indexes and bookkeeping rows"), nil
}

func (s *session) examineEngines(ctx context.Context) (findings []doctor.Finding, err error) {
	if s.kind != MySQL {
		return nil, nil
	}
	names, err := queryColumn[string](ctx, s, stmt(`
		SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN {tables} AND engine <> 'InnoDB'`))
	if len(names) == 0 {
		return nil, err
	}
	var statements []string
	for _, name := range names {
		statements = append(statements, "ALTER TABLE "+name+" "+s.markers.Replace("{engine}"))
	}
	return []doctor.Finding{schemaProblem("the storage engine of "+strings.Join(names, ", ")+" is not InnoDB, whose transactions a queue needs", statements...)}, err
}

// examineTables makes the checks that are cheap enough for each Open.
func (s *session) examineTables(ctx context.Context) (findings []doctor.Finding, _ error) {
	found, err := s.listTables(ctx)
	if err != nil {
		return nil, err
	}
	indexes, err := s.listIndexes(ctx)
	if err != nil {
		return nil, err
	}
	insertMetaRow := fmt.Sprintf("INSERT INTO %s_meta (server_name, version) VALUES ('%s', %d)", s.prefix, serverName, formatVersion)
	for _, t := range schema {
		if !slices.Contains(found, t.name) {
			create := s.definitionText(t)
			if t.name == "meta" {
				create = append(create, insertMetaRow)
			}
			findings = append(findings, schemaProblem("the table "+s.tableName(t)+" is missing, or hidden from this user", create...))
			continue
		}
		findings = append(findings, s.examineIndexes(t, indexes[s.tableName(t)])...)
		if t.serial {
			more, err := s.examineSerial(ctx, t)
			if findings = append(findings, more...); err != nil {
				return findings, err
			}
		}
	}
	marked, err := s.queryOne(ctx, stmt(`SELECT version FROM {meta} LIMIT 1`), new(int64))
	if err == nil && !marked {
		findings = append(findings, doctor.Finding{
			Severity: doctor.Warning, Area: doctor.Schema, Detail: s.prefix + "_meta has lost its row, so earlier releases refuse the tables",
			Remedy: insertMetaRow,
		})
	}
	return findings, err
}

// definitionText returns the statements that create a table, each on one line.
func (s *store) definitionText(t table) (statements []string) {
	for _, st := range s.definition(t) {
		statements = append(statements, strings.Join(strings.Fields(s.markers.Replace(st.text)), " "))
	}
	return statements
}

// storedIndex is an index as the database describes it.
type storedIndex struct {
	index
	unique bool
}

// listIndexes returns the indexes of each table.
func (s *session) listIndexes(ctx context.Context) (map[string][]storedIndex, error) {
	all := map[string][]storedIndex{}
	err := s.queryEach(ctx, stmt(s.ListIndexColumns), func(rows *sql.Rows) error {
		var (
			table string
			i     storedIndex
		)
		err := rows.Scan(&table, &i.name, &i.unique, &i.columns)
		if known := all[table]; len(known) > 0 && known[len(known)-1].name == i.name {
			known[len(known)-1].columns += ", " + i.columns
		} else {
			all[table] = append(known, i)
		}
		return err
	})
	return all, err
}

func (s *store) examineIndexes(t table, stored []storedIndex) (findings []doctor.Finding) {
	name := s.tableName(t)
	for _, key := range []string{t.key, t.unique} {
		// On SQLite an auto-increment key has no separate index, and examineSerial checks
		// it.
		if key == "" || t.serial && s.kind == SQLite || slices.ContainsFunc(stored, func(i storedIndex) bool { return i.unique && i.columns == key }) {
			continue
		}
		add := fmt.Sprintf("CREATE UNIQUE INDEX %s_%s ON %[1]s (%[3]s)", name, strings.ReplaceAll(key, ", ", "_"), key)
		if key == t.key && s.kind != SQLite {
			add = fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", name, key)
		}
		findings = append(findings, schemaProblem(fmt.Sprintf("the table %s has lost its key on (%s), so rows can be doubled and calls slow down or fail", name, key), add))
	}
	for _, want := range t.indexes {
		want.name = name + "_" + want.name
		// The index's name must match too, because index hints use it. Postgres has no
		// hints.
		if slices.ContainsFunc(stored, func(i storedIndex) bool {
			return i.columns == want.columns && (i.name == want.name || s.kind == Postgres)
		}) {
			continue
		}
		statements := []string{fmt.Sprintf("CREATE INDEX %s ON %s (%s)", want.name, name, want.columns)}
		if slices.ContainsFunc(stored, func(i storedIndex) bool { return i.name == want.name }) {
			drop := "DROP INDEX " + want.name
			if s.kind == MySQL {
				drop += " ON " + name
			}
			statements = slices.Insert(statements, 0, drop)
		}
		findings = append(findings, schemaProblem(fmt.Sprintf("the index %s is missing or unusable, so calls slow down or fail", want.name), statements...))
	}
	return findings
}

// examineSerial checks that the server gives each new row a higher ID than any before.
func (s *session) examineSerial(ctx context.Context, t table) ([]doctor.Finding, error) {
	name := s.tableName(t)
	var (
		query  string
		repair []string
	)
	switch s.kind {
	case Postgres:
		return s.examineSequence(ctx, t)
	case MySQL:
		query = `SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '` + name + `' AND CAST(extra AS BINARY) LIKE _binary '%auto_increment%'`
		repair = []string{fmt.Sprintf("ALTER TABLE %s MODIFY %s BIGINT AUTO_INCREMENT", name, t.key)}
	case SQLite:
		query = `SELECT 1 FROM sqlite_schema WHERE name = '` + name + `' AND sql LIKE '%AUTOINCREMENT%'`
		// SQLite cannot alter a key, so the table is copied.
		create, columns := s.definitionText(t), strings.Join(t.columnNames(), ", ")
		repair = slices.Concat([]string{
			"BEGIN IMMEDIATE", fmt.Sprintf("ALTER TABLE %s RENAME TO %[1]s_old", name), create[0],
			fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %[1]s_old", name, columns), "DROP TABLE " + name + "_old",
		}, create[1:], []string{"COMMIT"})
	}
	if ok, err := s.queryOne(ctx, stmt(query), new(int64)); ok || err != nil {
		return nil, err
	}
	return []doctor.Finding{schemaProblem(fmt.Sprintf("%s.%s has lost its auto-increment, so sends fail or use IDs again", name, t.key), repair...)}, nil
}

// examineSequence is examineSerial for Postgres. It also checks that the table is not
// UNLOGGED.
func (s *session) examineSequence(ctx context.Context, t table) (findings []doctor.Finding, _ error) {
	name := s.tableName(t)
	var (
		sequence                          sql.NullString
		hasDefault, logged, rises, canSee bool
	)
	_, err := s.queryOne(ctx, stmt(`
		SELECT seq, atthasdef, relpersistence = 'p',
		       COALESCE(seqincrement > 0 AND seqcache = 1 AND NOT seqcycle, TRUE), COALESCE(has_sequence_privilege(seqrelid, 'SELECT'), FALSE)
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = ?
		CROSS JOIN pg_get_serial_sequence(c.oid::regclass::text, attname) seq LEFT JOIN pg_sequence ON seqrelid = to_regclass(seq)
		WHERE c.oid = to_regclass(?)`, t.key, name), &sequence, &hasDefault, &logged, &rises, &canSee)
	if err != nil {
		return nil, err
	}
	if !logged {
		findings = append(findings, schemaProblem("the table "+name+" is unlogged, so a crash of the server empties it", "ALTER TABLE "+name+" SET LOGGED"))
	}
	catchUp := fmt.Sprintf("SELECT setval(pg_get_serial_sequence('%s', '%s'), max(%[2]s)) FROM %[1]s", name, t.key)
	if !sequence.Valid && !hasDefault {
		findings = append(findings, schemaProblem(fmt.Sprintf("%s.%s has lost its sequence, so sends fail", name, t.key),
			fmt.Sprintf("ALTER TABLE %s ALTER %s ADD GENERATED ALWAYS AS IDENTITY", name, t.key), catchUp))
	}
	if !rises {
		findings = append(findings, schemaProblem(fmt.Sprintf("the sequence %s does not always rise, so messages can be out of order", sequence.String),
			"ALTER SEQUENCE "+sequence.String+" INCREMENT 1 CACHE 1 NO CYCLE"))
	}
	if !canSee {
		return findings, nil
	}
	// Bypass render, because the sequence's name may contain a ? or braces.
	var behind bool
	err = s.queryRow(ctx, fmt.Sprintf(`SELECT COALESCE(last_value + is_called::int <= (SELECT max(%s) FROM %s), FALSE) FROM %s`, t.key, name, sequence.String)).Scan(&behind)
	if behind {
		findings = append(findings, schemaProblem(fmt.Sprintf("the sequence %s is behind the table's rows, so sends fail or use IDs again", sequence.String), catchUp))
	}
	return findings, err
}

// examineSubscriberRows finds the queues that lack one of their two subscriber rows.
func (s *session) examineSubscriberRows(ctx context.Context) (findings []doctor.Finding, _ error) {
	for _, row := range []struct{ id, values, effect string }{
		{"d.dt_id", "TRUE, 1, d.dt_id, d.dt_id + 1", "their Total is too low and their finished rows stay"},
		{"d.dt_id + 1", "FALSE, 0, 0, 0", "any subscription of theirs is lost and must be made again"},
	} {
		from := ` FROM {dest} d WHERE d.dt_queue = TRUE AND NOT EXISTS (SELECT 1 FROM {dsub} s WHERE s.ds_id = ` + row.id + `)`
		var queues int64
		if _, err := s.queryOne(ctx, stmt(`SELECT COUNT(*)`+from), &queues); err != nil {
			return findings, err
		}
		if queues > 0 {
			findings = append(findings, schemaProblem(fmt.Sprintf("%d of the queues have lost a row in %s_dsub, so %s", queues, s.prefix, row.effect),
				s.markers.Replace(`INSERT INTO {dsub} (ds_id, ds_client_id, ds_name, ds_selector, ds_valid, ds_lvid, dt_id, dt_lvid, ds_total) `+
					`SELECT `+row.id+`, '', d.dt_name, '', `+row.values+`, 0`+from)))
		}
	}
	return findings, nil
}
