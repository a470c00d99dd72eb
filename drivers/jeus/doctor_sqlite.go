package jeus

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/jeus/internal/diskreserve"
	"github.com/oneq-go/queue/drivers/jeus/internal/fileperm"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// examineSQLite is SQLite's part of Examine: settings, file permissions and disk.
func (s *store) examineSQLite(ctx context.Context) ([]doctor.Finding, error) {
	settings, err := s.readSQLiteSettings(ctx)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(
		doctor.OrOK(append(settings.fatalFindings(), settings.riskFindings()...), doctor.Settings, "SQLite's settings keep the contract, and each commit is synced"),
		doctor.OrOK(fileperm.Examine(s.sqlite.path), doctor.Privileges, "this user can write the database's files and their directory"))
	var space diskreserve.Usage
	err = s.readOnly(ctx, nil, func(s *session) (err error) {
		space, err = s.measureSpace(ctx)
		return err
	})
	if err != nil {
		return findings, err
	}
	return append(findings, space.Findings()...), nil
}
