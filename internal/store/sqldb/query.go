package sqldb

import (
	"context"
	"database/sql"
)

// Querier runs statements. *sql.DB, *sql.Conn and *sql.Tx are Queriers.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Each runs a query and calls scan for each row.
func Each(ctx context.Context, q Querier, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	watched, _ := q.(interface{ noteRowReceived() })
	for rows.Next() {
		if watched != nil {
			watched.noteRowReceived()
		}
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Affected runs a statement and returns the number of rows that it affected.
func Affected(ctx context.Context, q Querier, query string, args ...any) (int64, error) {
	result, err := q.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
