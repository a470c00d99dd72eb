// Package mysql opens the JEUS driver on MySQL or MariaDB. Importing it
// registers the URL schemes jeus+mysql and jeus+mariadb. It links
// github.com/go-sql-driver/mysql.
package mysql

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/drivers/jeus/internal/owned"
	"github.com/oneq-go/queue/drivers/jeus/internal/prefix"
	"github.com/oneq-go/queue/internal/store/mysqldb"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() {
	driver.Register("jeus+mysql", Open)
	driver.Register("jeus+mariadb", Open)
}

// Open opens jeus+mysql://USER:PASSWORD@HOST:PORT/DATABASE. The option prefix
// is [jeus.Options.Prefix], pool_size is the most connections, 16 by default, and
// socket is the path of a Unix socket. Others are go-sql-driver's parameters or
// session variables.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	opts := jeus.Options{Dialect: jeus.MySQL}
	config, err := mysqldb.Parse(url, func(u *urlopt.URL) { u.Text("prefix", &opts.Prefix) })
	if err != nil {
		return nil, err
	}
	if err := prefix.Check(opts.Prefix); err != nil {
		return nil, err
	}
	// MultiStatements saves round trips. InterpolateParams must be off, because escaping
	// a long body could make a packet too large for the server.
	config.MultiStatements, config.InterpolateParams = true, false
	db, _, err := config.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return owned.New(ctx, db, opts)
}
