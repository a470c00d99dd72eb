package mysql

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqldb"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// Open connects to the database that a URL or a go-sql-driver DSN names, and
// makes the tables that are missing. Closing the driver closes its pool. Unlike
// queue.Open, it takes a DSN with or without mysql:// before it.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	cfg, opts, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	cfg.MultiStatements = true
	db, server, err := cfg.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s, err := newStore(ctx, db, server, opts)
	if err != nil {
		db.Close()
		return nil, err
	}
	s.ownsDB = true
	return s, nil
}

func parseURL(url string) (cfg *mysqldb.Config, opts Options, err error) {
	cfg, err = mysqldb.Parse(url, func(u *urlopt.URL) { u.Bool("friendica", &opts.Friendica) })
	return cfg, opts, err
}

// New returns a driver on the caller's go-sql-driver/mysql pool, and makes the
// tables that are missing. It changes no session setting, and never closes db.
func New(ctx context.Context, db *sql.DB, opts Options) (driver.Driver, error) {
	if db == nil {
		return nil, fmt.Errorf("%w: the *sql.DB is nil", driver.ErrInvalid)
	}
	server, err := mysqldb.Check(ctx, db)
	if err != nil {
		return nil, err
	}
	s, err := newStore(ctx, db, server, opts)
	if err != nil {
		return nil, err
	}
	return s, nil
}
