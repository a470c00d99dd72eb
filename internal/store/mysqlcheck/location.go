package mysqlcheck

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Location detects a caller's transaction that is on a different database or server than the
// driver, even if that database has the same tables.
type Location struct {
	// expr is an SQL expression for the session's database name, a NUL, and the server's
	// identity.
	expr string
	// known is expr's value on the driver's pool. A failover changes it.
	known atomic.Pointer[string]
}

func locate(ctx context.Context, db sqldb.Querier, s Server) (*Location, error) {
	server := "@@server_uuid"
	switch {
	case s.Cluster == galera:
		server = "@@wsrep_cluster_name"
	case s.Cluster == groupReplication:
		server = "@@group_replication_group_name"
	case s.MariaDB:
		server = "@@hostname, CONVERT(@@port USING ascii), CONVERT(@@server_id USING ascii)"
	}
	l := &Location{expr: `CONCAT_WS(x'00', IFNULL(IF(@@lower_case_table_names = 0, DATABASE(), LOWER(DATABASE())), x'00'), ` + server + `)`}
	here, err := l.query(ctx, db)
	l.known.Store(&here)
	return l, err
}

func (l *Location) query(ctx context.Context, q sqldb.Querier) (location string, err error) {
	err = q.QueryRowContext(ctx, `SELECT `+l.expr+` LIMIT 1`).Scan(&location)
	return location, err
}

// Elsewhere returns a condition that is false in a session on the driver's database. Adding it
// to a statement saves the round trip of [Location.Check]. If the condition is true or the
// statement fails, call Check for the final answer.
func (l *Location) Elsewhere() string {
	return l.expr + " <> " + mysqltext.Bytes(*l.known.Load())
}

// Check returns an ErrInvalid if tx is not on the same database as the driver's pool. It takes
// one round trip, and more only if the locations appear to differ.
func (l *Location) Check(ctx context.Context, tx sqldb.Querier, pool *sqldb.Pool) error {
	theirs, err := l.query(ctx, tx)
	if mysqlerr.Is(err, mysqlerr.UnknownVariable) {
		return fmt.Errorf("%w: the transaction must be on the driver's database, and is on another kind of server", driver.ErrInvalid)
	}
	ours := *l.known.Load()
	if err != nil || theirs == ours {
		return err
	}
	theirName, _, _ := strings.Cut(theirs, "\x00")
	ourName, _, _ := strings.Cut(ours, "\x00")
	if theirName != ourName {
		return fmt.Errorf("%w: the transaction must be on the driver's database, %q, and is on %q", driver.ErrInvalid, ourName, theirName)
	}
	// The known location may be out of date after a failover, so ask the pool again. If the
	// pool has no spare connection, tx probably came from that pool, and is accepted.
	ran, err := pool.Spare(ctx, func(conn sqldb.Conn) error {
		// Use a transaction, because a proxy sends transactions to the primary but may send a
		// single query to a replica.
		return sqldb.ReadInTx(ctx, conn, []string{"START TRANSACTION"}, func() (err error) {
			ours, err = l.query(ctx, conn)
			return err
		})
	})
	if !ran && err == nil {
		return nil
	}
	if err != nil {
		return fmt.Errorf("the transaction is on another server than the driver last used, and the driver's pool does not answer: %w", err)
	}
	if l.known.Store(&ours); theirs != ours {
		return fmt.Errorf("%w: the transaction must be on the driver's database, and is on another server's %q", driver.ErrInvalid, theirName)
	}
	return nil
}
