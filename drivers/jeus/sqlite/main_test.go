package sqlite_test

import (
	"database/sql"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/jeus"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

var ok = storetest.OK

func must[T any](v T, err error) func(testing.TB) T { return storetest.Must(v, err) }

// openPool returns a pool such as a caller would have.
func openPool(t *testing.T, path, options string) *sql.DB {
	t.Helper()
	db := must(sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_txlock=immediate"+options))(t)
	t.Cleanup(func() { db.Close() })
	return db
}

func onPool(t *testing.T, db *sql.DB, log *storetest.Log) *queue.Client {
	t.Helper()
	c := queue.New(must(jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.SQLite, Logger: log.Logger()}))(t))
	t.Cleanup(func() { ok(t, c.Close()) })
	return c
}
