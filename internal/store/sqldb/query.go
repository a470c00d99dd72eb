package sqldb

import (
	"context"
	"database/sql"

	"github.com/oneq-go/queue/internal/store/connwatch"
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
	var call *connwatch.Call
	if watched, ok := q.(interface{ watchedCall() *connwatch.Call }); ok {
		call = watched.watchedCall()
	}
	defer call.Processing()
	defer rows.Close()
	for rows.Next() {
		call.Processing()
		err := scan(rows)
		if call.Waiting(); err != nil {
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
