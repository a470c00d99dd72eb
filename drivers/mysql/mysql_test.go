package mysql_test

import (
	"context"
	"database/sql"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }

// harness gives every rule the same database, reached through open.
func harness(db *sql.DB, open func(context.Context) (driver.Driver, error)) conformance.Harness {
	store := conformance.Store{
		Open: open, Reopens: true, Shared: true,
		Begin: func(ctx context.Context) (conformance.Tx, error) {
			tx, err := db.BeginTx(ctx, nil)
			return conformance.Tx{
				Tx:       driver.SQLTx{Tx: tx},
				Commit:   func(context.Context) error { return tx.Commit() },
				Rollback: func(context.Context) error { return tx.Rollback() },
			}, err
		},
	}
	return conformance.Harness{NewStore: func(testing.TB) conformance.Store { return store }}
}

func urlHarness(tb testing.TB) conformance.Harness {
	url := testserver.MySQLURL(tb)
	return harness(testserver.DB(tb, url), func(ctx context.Context) (driver.Driver, error) { return mysql.Open(ctx, url) })
}

// poolHarness has go-sql-driver's default settings, and so one statement a round trip.
func poolHarness(tb testing.TB) conformance.Harness {
	db := testserver.DB(tb, testserver.MySQLURL(tb))
	db.SetMaxOpenConns(48)
	db.SetMaxIdleConns(48)
	return harness(db, func(ctx context.Context) (driver.Driver, error) { return mysql.New(ctx, db, mysql.Options{}) })
}

func TestConformance(t *testing.T) {
	h := urlHarness(t)
	h.NewerStore = func(tb testing.TB) conformance.Store {
		url := testserver.MySQLURL(tb)
		db := testserver.DB(tb, url)
		exec(tb, db, `CREATE TABLE oneq_workerqueue (id INT PRIMARY KEY) COMMENT 'oneq format 2'`)
		tb.Cleanup(func() { wantTables(tb, db, 1) })
		return conformance.Store{Open: func(ctx context.Context) (driver.Driver, error) { return mysql.Open(ctx, url) }}
	}
	conformance.Run(t, h)
}

func TestConformanceOnCallersPool(t *testing.T) { conformance.Run(t, poolHarness(t)) }

func BenchmarkURL(b *testing.B) { conformance.Benchmark(b, urlHarness(b)) }

func BenchmarkCallersPool(b *testing.B) { conformance.Benchmark(b, poolHarness(b)) }
