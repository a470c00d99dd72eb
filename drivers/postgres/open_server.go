package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// server is what the driver learns about the server when it opens.
type server struct {
	// pooled says that a connection pooler or proxy is between the driver and the server.
	pooled bool
	// strictIsolation says that the default isolation level is stricter than READ COMMITTED.
	strictIsolation bool
	// localDates says that times come in a DateStyle that pgx cannot parse. A
	// Read with results as text would claim its messages, and then fail.
	localDates bool
	// lockLimit is the lesser of lock_timeout and statement_timeout, or zero. The driver
	// sets its own short lock timeouts and retries, and gives up when the total wait reaches
	// lockLimit.
	lockLimit time.Duration
	// database is the value of [pgcheck.DatabaseSQL].
	database string
}

func localDates(conn *pgx.Conn) bool {
	return !strings.HasPrefix(conn.PgConn().ParameterStatus("DateStyle"), "ISO")
}

// inspect reads the server's version and settings, and checks the schema. It writes
// nothing, so it needs no privilege and works on a standby.
func inspect(ctx context.Context, pool *pgxpool.Pool) (server, error) {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return server{}, pgdb.Explain(err)
	}
	defer conn.Release()

	found, err := pgcheck.Inspect(ctx, queryOn(conn.Conn()))
	if err != nil {
		return server{}, pgdb.Explain(err)
	}
	if found.Version < 15_00_00 {
		return server{}, fmt.Errorf("the server is PostgreSQL %d, and 15 or later is needed", found.Version/1_00_00)
	}
	if err := found.RequireUTF8(); err != nil {
		return server{}, err
	}
	if _, err := readSchema(ctx, conn.Conn()); err != nil {
		return server{}, pgdb.Explain(err)
	}
	return server{
		pooled:          pgdb.Pooled(conn.Conn(), found.PID),
		strictIsolation: !strings.HasPrefix(found.Isolation, "read "),
		localDates:      localDates(conn.Conn()),
		lockLimit:       found.LockLimit,
		database:        found.Database,
	}, nil
}

// queryOn returns a query function that prepares no statement and changes no setting of
// the connection.
func queryOn(conn *pgx.Conn) pgcheck.Query {
	return func(ctx context.Context, sql string, args ...any) pgcheck.Row {
		return conn.QueryRow(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...)
	}
}
