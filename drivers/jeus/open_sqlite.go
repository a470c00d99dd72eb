package jeus

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/drivers/jeus/internal/diskreserve"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// sqliteState is what the store keeps only on SQLite.
type sqliteState struct {
	// path is the database's file.
	path string
	// pageLimited says that the pool's connections have a max_page_count.
	pageLimited bool
	// reverseSelects says that the pool's connections have reverse_unordered_selects on.
	reverseSelects bool
	reserve        diskreserve.Reserve
}

// inspectSQLite checks the database's settings, once the tables exist. It logs risky
// settings, and refuses settings that would break the driver contract.
func (s *store) inspectSQLite(ctx context.Context) error {
	err := s.readOnly(ctx, nil, func(s *session) error {
		var (
			position int
			name     string
		)
		// The first row is the main database.
		return s.conn.QueryRowContext(ctx, `PRAGMA database_list`).Scan(&position, &name, &s.sqlite.path)
	})
	if err != nil {
		return fmt.Errorf("find the SQLite database's file: %w", err)
	}
	s.sqlite.reserve.Path, s.sqlite.reserve.Logger = s.sqlite.path, s.logger
	settings, err := s.readSQLiteSettings(ctx)
	if err != nil {
		return err
	}
	s.sqlite.pageLimited, s.sqlite.reverseSelects = settings.maxPageCount < unlimitedPages, settings.reverseSelects
	s.pool.Exclusive = settings.lockingMode == "exclusive"
	if err := settings.validate(); err != nil {
		return err
	}
	for _, f := range settings.riskFindings() {
		s.logger.WarnContext(ctx, "oneq: "+f.Detail, "remedy", f.Remedy)
	}
	return nil
}

// pragma reads one of SQLite's settings or counters.
func pragma[T int64 | bool | string](ctx context.Context, conn sqldb.Querier, name string, value *T) error {
	if err := conn.QueryRowContext(ctx, "PRAGMA "+name).Scan(value); err != nil {
		return fmt.Errorf("read PRAGMA %s: %w", name, err)
	}
	return nil
}
