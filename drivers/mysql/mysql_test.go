package mysql_test

import (
	"context"
	"database/sql"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }

// storeOn is the database of db, reached through open.
func storeOn(db *sql.DB, open func(context.Context) (driver.Driver, error)) conformance.Store {
	return conformance.Store{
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
}

func urlStore(tb testing.TB, url string) conformance.Store {
	return storeOn(testserver.DB(tb, url), func(ctx context.Context) (driver.Driver, error) { return mysql.Open(ctx, url) })
}

// poolStore has go-sql-driver's default settings, and so one statement a round trip.
func poolStore(tb testing.TB, url string) conformance.Store {
	db := testserver.DB(tb, url)
	db.SetMaxOpenConns(48)
	db.SetMaxIdleConns(48)
	return storeOn(db, func(ctx context.Context) (driver.Driver, error) { return mysql.New(ctx, db, mysql.Options{}) })
}

func harness(store func(testing.TB, string) conformance.Store) conformance.Harness {
	return conformance.Harness{
		NewStore: func(tb testing.TB) conformance.Store { return store(tb, testserver.MySQLURL(tb)) },
		NewerStore: func(tb testing.TB) conformance.Store {
			url := testserver.MySQLURL(tb)
			db := testserver.DB(tb, url)
			exec(tb, db, `CREATE TABLE oneq_workerqueue (id INT PRIMARY KEY) COMMENT 'oneq format 2'`)
			tb.Cleanup(func() { wantTables(tb, db, 1) })
			return store(tb, url)
		},
	}
}

func TestConformance(t *testing.T) { conformance.Run(t, harness(urlStore)) }

func TestConformanceOnCallersPool(t *testing.T) { conformance.Run(t, harness(poolStore)) }

func BenchmarkURL(b *testing.B) { conformance.Benchmark(b, harness(urlStore)) }

func BenchmarkCallersPool(b *testing.B) { conformance.Benchmark(b, harness(poolStore)) }
