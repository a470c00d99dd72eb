// Package mysql opens the JEUS driver on MySQL or MariaDB. Importing it
// registers the URL schemes jeus+mysql and jeus+mariadb. It links
// github.com/go-sql-driver/mysql.
package mysql

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/drivers/jeus/internal/owned"
	"github.com/oneq-go/queue/internal/mysqldb"
	"github.com/oneq-go/queue/internal/urlopt"
)

func init() {
	driver.Register("jeus+mysql", Open)
	driver.Register("jeus+mariadb", Open)
}

// Open opens jeus+mysql://USER:PASSWORD@HOST:PORT/DATABASE. The options are
// prefix, pool_size, socket, go-sql-driver's parameters and session variables.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	options := jeus.Options{Dialect: jeus.MySQL}
	config, err := mysqldb.Parse(url, func(u *urlopt.URL) { u.Text("prefix", &options.Prefix) })
	if err != nil {
		return nil, err
	}
	if err := options.Validate(); err != nil {
		return nil, err
	}
	db, _, err := config.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return owned.New(ctx, db, options)
}
