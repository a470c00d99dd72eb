package jeus

import (
	"context"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
)

// tablePrivileges maps a table's name, without its prefix, to the privileges needed on
// it.
type tablePrivileges map[string][]string

var (
	allPrivileges      = []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
	requiredPrivileges = tablePrivileges{"meta": {"SELECT"}, "dest": allPrivileges, "dsub": allPrivileges, "mesge": allPrivileges, "dmsg": allPrivileges}
)

// checkMaySend implements Create's dry run: it fails if the user could not send to the
// queue. All queues share the tables, so the privileges needed depend only on whether
// the queue exists.
func (s *store) checkMaySend(ctx context.Context, exists bool) error {
	if s.kind == SQLite {
		return s.readOnly(ctx, nil, func(s *session) error { return s.checkWritable(ctx) })
	}
	wanted := tablePrivileges{"mesge": {"SELECT", "INSERT"}, "dmsg": {"SELECT", "INSERT"}}
	if !exists {
		wanted["dest"], wanted["dsub"] = []string{"INSERT"}, []string{"INSERT"}
	}
	return s.readOnly(ctx, nil, func(s *session) error {
		findings, err := s.examinePrivileges(ctx, s.needs(wanted))
		var details, grants []string
		for _, f := range findings {
			if f.Severity != doctor.OK {
				details, grants = append(details, f.Detail), append(grants, f.Remedy)
			}
		}
		if err != nil || len(grants) == 0 {
			return err
		}
		return fmt.Errorf("%s: have an administrator run %s", strings.Join(details, ", and "), strings.Join(grants, "; "))
	})
}

// tableNeed is the privileges needed on a table. name is as a statement needs it, and column is
// any of the table's columns.
type tableNeed struct {
	name, column string
	privileges   []string
}

func (s *store) needs(wanted tablePrivileges) (tables []tableNeed) {
	for _, t := range schema {
		if wanted[t.name] != nil {
			tables = append(tables, tableNeed{s.tableName(t), t.columnNames()[1], wanted[t.name]})
		}
	}
	return tables
}

// examineAllPrivileges checks the five tables, and the side tables that exist.
func (s *session) examineAllPrivileges(ctx context.Context) ([]doctor.Finding, error) {
	side, err := s.existingSideTables(ctx)
	if err != nil {
		return nil, err
	}
	return s.examinePrivileges(ctx, append(s.needs(requiredPrivileges), side...))
}

// examinePrivileges reports each table on which a wanted privilege is missing. It is
// for Postgres and MySQL.
func (s *session) examinePrivileges(ctx context.Context, tables []tableNeed) (findings []doctor.Finding, err error) {
	if s.kind == MySQL {
		all := make([]mysqlcheck.Need, len(tables))
		for i, t := range tables {
			all[i] = mysqlcheck.Need{Table: t.name, Column: t.column}
			for _, privilege := range t.privileges {
				all[i].Privileges = append(all[i].Privileges, mysqlcheck.Privilege(privilege))
			}
		}
		return s.mysql.ExaminePrivileges(ctx, s.conn, all...)
	}
	for _, t := range tables {
		var lacking, name, role string
		found, err := s.queryOne(ctx, stmt(`
			SELECT string_agg(privilege, ', '), (pg_identify_object('pg_catalog.pg_class'::regclass, t, 0)).identity, quote_ident(current_user)
			FROM to_regclass(?) t, unnest(string_to_array(?, ' ')) privilege
			WHERE NOT has_table_privilege(t, privilege) GROUP BY t`, t.name, strings.Join(t.privileges, " ")), &lacking, &name, &role)
		if err != nil {
			return findings, err
		}
		if found {
			findings = append(findings, doctor.Finding{
				Severity: doctor.Problem, Area: doctor.Privileges,
				Detail: fmt.Sprintf("role %s lacks %s on table %s", role, lacking, name),
				Remedy: fmt.Sprintf("GRANT %s ON %s TO %s", lacking, name, role),
			})
		}
	}
	return findings, nil
}
