// Package postgres opens the JEUS driver on PostgreSQL. Importing it registers
// the URL schemes jeus+postgres and jeus+postgresql. It links
// github.com/jackc/pgx.
package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/drivers/jeus/internal/owned"
	"github.com/oneq-go/queue/drivers/jeus/internal/prefix"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() {
	driver.Register("jeus+postgres", Open)
	driver.Register("jeus+postgresql", Open)
}

// Open opens jeus+postgres://USER:PASSWORD@HOST:PORT/DATABASE. The option prefix
// is [jeus.Options.Prefix]. Others are pgx's, such as sslmode, search_path and
// pool_max_conns.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	opts := jeus.Options{Dialect: jeus.Postgres}
	u := urlopt.Parse(strings.TrimPrefix(url, "jeus+"))
	u.Text("prefix", &opts.Prefix)
	watch := connwatch.Config{Timeout: connwatch.TakeTimeout(u)}
	rest, err := u.Rest()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(prefix.Check(opts.Prefix), connwatch.CheckTimeout(watch.Timeout)); err != nil {
		return nil, err
	}
	config, err := pgdb.ParseURL(rest)
	if err != nil {
		return nil, err
	}
	watch.Hosts = pgdb.Hosts(config.ConnConfig)
	if watch.Multiplexed, err = behindPooler(ctx, config.ConnConfig); err != nil {
		return nil, pgdb.Explain(err)
	}
	// A pooler may run each transaction on another connection, where a prepared statement is unknown.
	if watch.Multiplexed && !u.Has("default_query_exec_mode") {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	}
	db := sqldb.OpenDB(stdlib.GetConnector(*config.ConnConfig), watch)
	db.SetMaxOpenConns(int(config.MaxConns))
	db.SetMaxIdleConns(int(config.MaxConns))
	db.SetConnMaxIdleTime(config.MaxConnIdleTime)
	db.SetConnMaxLifetime(config.MaxConnLifetime)
	d, err := owned.New(ctx, db, opts)
	return d, pgdb.Explain(err)
}

func behindPooler(ctx context.Context, config *pgx.ConnConfig) (bool, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, err
	}
	defer conn.Close(ctx)
	var pid int64
	err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&pid)
	return pgdb.Pooled(conn, pid), err
}
