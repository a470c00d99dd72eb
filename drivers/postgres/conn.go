package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/internal/pgdb"
)

func (s *store) withConn(ctx context.Context, pool *pgxpool.Pool, do func(*pgx.Conn) error) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return unsent{pgdb.Explain(err)}
	}
	defer conn.Release()
	err = do(conn.Conn())
	if err == nil {
		return nil
	}
	if pgdb.Disconnected(err) || pgdb.Code(err) == pgdb.ReadOnly {
		// The server restarted or is no longer the primary. Its other connections
		// would each fail a call too, and a new one finds the right host.
		_ = conn.Conn().Close(ctx)
		if s.ownsPool || pool == s.side {
			pool.Reset()
		}
	}
	return explain(ctx, err)
}
