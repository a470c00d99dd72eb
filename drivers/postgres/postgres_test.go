package postgres_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }

func TestConformance(t *testing.T) {
	// More at once would run out of the server's connections.
	slots := make(chan struct{}, 2)
	for _, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			slots <- struct{}{}
			defer func() { <-slots }()
			conformance.Run(t, conformance.Harness{NewStore: v.newStore, NewerStore: newerStore})
		})
	}
}

func BenchmarkConformance(b *testing.B) {
	store := storeAt(withOption(testserver.PostgresURL(b), "pool_max_conns=16"))
	conformance.Benchmark(b, conformance.Harness{NewStore: func(testing.TB) conformance.Store { return store }})
}

var variants = []struct {
	name     string
	newStore func(testing.TB) conformance.Store
}{
	// On a bare server the driver makes the tables of pgmq 1.10 and later.
	{"plain", func(tb testing.TB) conformance.Store {
		return storeWithTx(tb, testserver.PostgresURL(tb))
	}},
	{"unlogged", func(tb testing.TB) conformance.Store {
		url := testserver.PostgresURL(tb)
		store := storeAt(withOption(url, "unlogged=true"))
		store.Begin = beginSQL(testserver.DB(tb, url))
		return store
	}},
	{"partitioned", func(tb testing.TB) conformance.Store {
		return storeWithTx(tb, withOption(testserver.PostgresURL(tb), "partitioned=true"))
	}},
	{"pgbouncer", func(tb testing.TB) conformance.Store {
		url := testserver.PgBouncerURL(tb)
		store := storeAt(url)
		store.Begin = beginPgx(newPool(tb, withOption(url, "default_query_exec_mode=exec")))
		return store
	}},
	{"pgmq_1.5_normalized", func(tb testing.TB) conformance.Store {
		store := storeWithTx(tb, withOption(pgmqURL(tb, pgmq15), "normalize_json=true"))
		store.NormalizesJSON = true
		return store
	}},
	{"pgmq_upgraded_serializable", func(tb testing.TB) conformance.Store {
		url := pgmqURL(tb, pgmqUpgraded)
		store := storeAt(withOption(url, "default_transaction_isolation=serializable"))
		store.Begin = beginPgx(newPool(tb, url))
		return store
	}},
}

func storeWithTx(tb testing.TB, url string) conformance.Store {
	store := storeAt(url)
	store.Begin = beginPgx(newPool(tb, url))
	return store
}

func storeAt(url string) conformance.Store {
	if !strings.Contains(url, "pool_max_conns") {
		url = withOption(url, "pool_max_conns=4")
	}
	return conformance.Store{
		Open:    func(ctx context.Context) (driver.Driver, error) { return postgres.Open(ctx, url) },
		Reopens: true,
		Shared:  true,
	}
}

func newerStore(tb testing.TB) conformance.Store {
	f := newFixture(tb, testserver.PostgresURL(tb))
	f.create("jobs")
	f.exec("COMMENT ON TABLE oneq.subscriptions IS 'oneq format 2'")
	tb.Cleanup(func() {
		f.want("the queues", "jobs", "SELECT string_agg(queue_name, ',') FROM pgmq.meta")
		f.want("the format", "oneq format 2", "SELECT obj_description('oneq.subscriptions'::regclass)")
	})
	return storeAt(f.url)
}

type beginFunc = func(context.Context) (conformance.Tx, error)

func beginPgx(pool *pgxpool.Pool) beginFunc {
	return func(ctx context.Context) (conformance.Tx, error) {
		tx, err := pool.Begin(ctx)
		if err != nil {
			return conformance.Tx{}, err
		}
		return conformance.Tx{Tx: postgres.Tx(tx), Commit: tx.Commit, Rollback: tx.Rollback}, nil
	}
}

func beginSQL(db *sql.DB) beginFunc {
	return func(ctx context.Context) (conformance.Tx, error) {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		if err != nil {
			return conformance.Tx{}, err
		}
		return conformance.Tx{
			Tx:       driver.SQLTx{Tx: tx},
			Commit:   func(context.Context) error { return tx.Commit() },
			Rollback: func(context.Context) error { return tx.Rollback() },
		}, nil
	}
}
