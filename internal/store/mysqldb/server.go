package mysqldb

import (
	"context"
	"database/sql"

	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Server holds the properties of a server that a driver's statements depend on. Its MaxPacket
// is the URL's maxAllowedPacket if that is less than the server's limit.
type Server struct{ mysqlcheck.Server }

// Check reads the properties of a pool's server. It returns an error if the server is
// unsuitable for a queue.
func Check(ctx context.Context, db *sql.DB) (Server, error) {
	server, err := mysqlcheck.Inspect(ctx, db)
	return Server{server}, err
}

// Runner returns a Runner on the server's pool. Its transactions are READ
// COMMITTED, and so take no gap locks.
func (s Server) Runner(pool *sqldb.Pool) sqldb.Runner {
	return sqldb.Runner{
		Pool: pool, Begin: []string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "START TRANSACTION"},
		Conflict: mysqlerr.Conflict, Refused: refused, RolledBack: s.rolledBack, NoTable: noTable,
	}
}
