package mysqldb

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Connect opens a pool and checks its server. It turns autocommit on in every session,
// whatever the server's default.
func (c *Config) Connect(ctx context.Context) (*sql.DB, Server, error) {
	if err := connwatch.CheckTimeout(c.StallTimeout); err != nil {
		return nil, Server{}, err
	}
	cfg := c.Clone()
	// Turn off go-sql-driver's logging. The caller gets every failure as an error.
	cfg.Logger = &mysql.NopLogger{}
	if err := cfg.Apply(mysql.AddParam("autocommit", "1")); err != nil {
		return nil, Server{}, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, Server{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	db := sqldb.OpenDB(timedConnector{connector, cmp.Or(cfg.Timeout, connwatch.ConnectTimeout)}, connwatch.Config{Timeout: c.StallTimeout})
	db.SetMaxOpenConns(c.PoolSize)
	db.SetMaxIdleConns(c.PoolSize)
	db.SetConnMaxIdleTime(5 * time.Minute)
	server, err := Check(ctx, db)
	if err != nil {
		db.Close()
		if mysqlerr.Is(err, mysqlerr.UnknownVariable, mysqlerr.Syntax, mysqlerr.GlobalVariable, mysqlerr.VariableValue, mysqlerr.VariableType, mysqlerr.ReadOnlyVariable) {
			err = fmt.Errorf("%w: the URL's options %v are not the driver's, and the server refused one as a session variable: %w",
				driver.ErrInvalid, slices.Sorted(maps.Keys(c.Params)), err)
		}
		return nil, Server{}, err
	}
	if cfg.MaxAllowedPacket > 0 {
		server.MaxPacket = min(server.MaxPacket, cfg.MaxAllowedPacket)
	}
	return db, server, nil
}

// timedConnector applies the timeout to the whole handshake. go-sql-driver's own timeout
// covers only the dial, and a proxy may accept a connection and never respond.
type timedConnector struct {
	sqldriver.Connector
	timeout time.Duration
}

func (t timedConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	deadline := time.Now().Add(t.timeout)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := t.Connector.Connect(limited)
	if err != nil && ctx.Err() == nil && !time.Now().Before(deadline) {
		return nil, fmt.Errorf("the MySQL server did not accept a connection within %v (the URL option timeout): %w", t.timeout, os.ErrDeadlineExceeded)
	}
	return conn, err
}
