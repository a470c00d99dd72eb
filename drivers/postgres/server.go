package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/internal/pgdb"
)

// server is what the driver learns of the other end when it opens.
type server struct {
	// pooled says that a pooler or proxy stands in between.
	pooled bool
	// strict says that transactions default to more than READ COMMITTED.
	strict bool
	// localDates says that times come in a DateStyle that pgx cannot parse. A
	// Read with results as text would claim its messages, and then fail.
	localDates bool
}

func localDates(conn *pgx.Conn) bool {
	return !strings.HasPrefix(conn.PgConn().ParameterStatus("DateStyle"), "ISO")
}

// inspect changes nothing, so that it needs no privilege and works on a standby.
func inspect(ctx context.Context, pool *pgxpool.Pool) (server, error) {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return server{}, pgdb.Explain(err)
	}
	defer conn.Release()

	var (
		pid, version                        int64
		isolation, encoding, clientEncoding string
	)
	err = conn.QueryRow(ctx, `
		SELECT pg_backend_pid(), current_setting('server_version_num')::int,
		       current_setting('default_transaction_isolation'), current_setting('server_encoding'),
		       current_setting('client_encoding')`,
		pgx.QueryExecModeExec).Scan(&pid, &version, &isolation, &encoding, &clientEncoding)
	switch {
	case err != nil:
		return server{}, pgdb.Explain(err)
	case version < 15_00_00:
		return server{}, fmt.Errorf("the server is PostgreSQL %d, and 15 or later is needed", version/1_00_00)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return server{}, fmt.Errorf("the database's encoding is %s, which cannot hold every message: use a UTF8 one", encoding)
	case clientEncoding != "UTF8" && clientEncoding != "SQL_ASCII":
		return server{}, fmt.Errorf("the connection's client_encoding is %s, which would alter messages: set it to UTF8", clientEncoding)
	}
	if _, err := readSchema(ctx, conn.Conn()); err != nil {
		return server{}, pgdb.Explain(err)
	}
	return server{
		pooled:     pgdb.Pooled(conn.Conn(), pid),
		strict:     !strings.HasPrefix(isolation, "read "),
		localDates: localDates(conn.Conn()),
	}, nil
}
