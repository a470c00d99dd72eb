package jeus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

func (s *store) CheckHealth(ctx context.Context, _ driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	return driver.CheckHealthResult{}, s.readOnly(ctx, nil, func(s *session) error { return s.checkWritable(ctx) })
}

func (s *session) checkWritable(ctx context.Context) error {
	switch s.kind {
	case Postgres:
		return pgcheck.Writable(ctx, s.queryRow)
	case MySQL:
		return s.mysql.CheckWritable(ctx, s.conn)
	}
	// SQLite rejects a write to a read-only database before it tries to lock. So a
	// "database is locked" error also shows that the database is writable.
	if _, err := s.exec(ctx, stmt(`UPDATE {meta} SET version = version WHERE FALSE`)); !sqliteerr.Locked(err) {
		return err
	}
	return nil
}

// Examine implements doctor.Examiner.
func (s *store) Examine(ctx context.Context) (findings []doctor.Finding, err error) {
	if s.kind == SQLite {
		if findings, err = s.examineSQLite(ctx); err != nil {
			return findings, err
		}
	}
	var server, tables []doctor.Finding
	err = s.readOnly(ctx, nil, func(s *session) error {
		var serverErr, tablesErr error
		server, serverErr = s.examineServer(ctx)
		tables, tablesErr = s.examineSchema(ctx)
		return errors.Join(serverErr, tablesErr)
	})
	return slices.Concat(server, findings, tables), err
}

// examineServer checks the connection. On Postgres and MySQL it also checks the
// settings, the clock and the privileges.
func (s *session) examineServer(ctx context.Context) ([]doctor.Finding, error) {
	switch s.kind {
	case Postgres:
		return s.examinePostgres(ctx)
	case MySQL:
		findings, err := s.mysql.Examine(ctx, s.conn)
		if err != nil {
			return findings, err
		}
		privileges, err := s.examineAllPrivileges(ctx)
		if err != nil && isNoTable(err) {
			// examineSchema reports the missing table.
			err = nil
		}
		return append(findings, privileges...), err
	}
	connection := doctor.Finding{Severity: doctor.OK, Area: doctor.Connection, Detail: fmt.Sprintf("the SQLite database %q accepts writes", s.sqlite.path)}
	if err := s.checkWritable(ctx); err != nil {
		connection.Severity, connection.Detail = doctor.Problem, fmt.Sprintf("the SQLite database %q takes no writes: %v", s.sqlite.path, err)
		connection.Remedy = "open it without query_only and mode=ro, as a user who may write its files"
	}
	return []doctor.Finding{connection}, nil
}

func (s *session) examinePostgres(ctx context.Context) ([]doctor.Finding, error) {
	var database, role, version string
	if _, err := s.queryOne(ctx, stmt(`SELECT current_database(), current_user, current_setting('server_version')`), &database, &role, &version); err != nil {
		return nil, err
	}
	findings := []doctor.Finding{{
		Severity: doctor.OK, Area: doctor.Connection, Detail: fmt.Sprintf("connected to database %q of PostgreSQL %s as %q", database, version, role),
	}}
	settings, settingsErr := pgcheck.ExamineSettings(ctx, s.queryRow)
	path, pathErr := s.examineSearchPath(ctx)
	findings = slices.Concat(findings, settings, path)
	grants, grantsErr := s.examineAllPrivileges(ctx)
	policies, policiesErr := pgcheck.ExamineRowSecurity(ctx, s.queryRow, s.tableNames()...)
	if err := errors.Join(settingsErr, pathErr, grantsErr, policiesErr); err != nil {
		return slices.Concat(findings, grants, policies), err
	}
	findings = append(findings, doctor.OrOK(append(grants, policies...), doctor.Privileges, "the role has every privilege that it needs")...)
	clock, err := pgcheck.ExamineClock(ctx, s.queryRow)
	if err != nil {
		return findings, err
	}
	return append(findings, clock), nil
}
