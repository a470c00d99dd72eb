package mysqldb

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
)

// Connect opens a pool and checks its server. Sessions commit each statement
// by themselves, whatever the server's default.
func (c *Config) Connect(ctx context.Context) (*sql.DB, Server, error) {
	cfg := c.Clone()
	// The caller gets every failure as an error, and a library prints nothing.
	cfg.Logger = &mysql.NopLogger{}
	if err := cfg.Apply(mysql.AddParam("autocommit", "1")); err != nil {
		return nil, Server{}, err
	}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, Server{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(c.PoolSize)
	db.SetMaxIdleConns(c.PoolSize)
	db.SetConnMaxIdleTime(5 * time.Minute)
	server, err := Check(ctx, db)
	if err != nil {
		db.Close()
		if is(err, errUnknownVariable, errSyntax, errGlobalVariable, errVariableValue, errVariableType, errReadOnlyVariable) {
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
