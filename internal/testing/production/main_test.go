package production

import (
	"context"
	"database/sql"
	"flag"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	_ "github.com/oneq-go/queue/drivers/all"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so the default, one for each core, would be too few at a time.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(testserver.Main(m))
}

// backend is a driver on a kind of server.
type backend struct {
	kind   testserver.Kind
	isJEUS bool
}

var backends = []backend{{testserver.Postgres, false}, {testserver.Postgres, true}, {testserver.MySQL, false}, {testserver.MySQL, true}}

func (b backend) String() string { return b.url(string(b.kind)) }

// sideBySide runs a subtest for each item, all at once.
func sideBySide[T interface{ String() string }](t *testing.T, items []T, test func(*testing.T, T)) {
	t.Parallel()
	var wg sync.WaitGroup
	for _, item := range items {
		wg.Go(func() { t.Run(item.String(), func(t *testing.T) { test(t, item) }) })
	}
	wg.Wait()
}

// database returns the plain URL of an empty database on the shared server.
func (b backend) database(t *testing.T) string {
	if b.kind == testserver.Postgres {
		return testserver.PostgresURL(t)
	}
	return testserver.MySQLURL(t)
}

// url returns the driver's URL for a plain one.
func (b backend) url(plain string, options ...string) string {
	for _, option := range options {
		if strings.Contains(plain, "?") {
			plain += "&" + option
		} else {
			plain += "?" + option
		}
	}
	if b.isJEUS {
		return "jeus+" + plain
	}
	return plain
}

// quick is the option that shortens the wait for a silent connection.
const quick = "stall_timeout=1s"

// program is a client on a pool that the program opened itself.
type program struct {
	*queue.Client
	log *storetest.Log
	// begin opens a transaction on that pool. end commits it or rolls it back.
	begin func(context.Context) (tx queue.Tx, end func(commit bool) error, err error)
	limit func() int
}

func (b backend) program(t *testing.T, plain string, size int) program {
	p := program{log: &storetest.Log{}}
	var d driver.Driver
	if b.kind == testserver.Postgres && !b.isJEUS {
		config := storetest.Must(pgxpool.ParseConfig(plain))(t)
		config.MaxConns = int32(size)
		pool := storetest.Must(pgxpool.NewWithConfig(context.Background(), config))(t)
		t.Cleanup(pool.Close)
		d = storetest.Must(postgres.New(t.Context(), pool, postgres.Options{Logger: p.log.Logger()}))(t)
		p.limit = func() int { return int(pool.Stat().MaxConns()) }
		p.begin = func(ctx context.Context) (queue.Tx, func(bool) error, error) {
			tx, err := pool.Begin(ctx)
			return postgres.Tx(tx), func(commit bool) error {
				if commit {
					return tx.Commit(ctx)
				}
				return tx.Rollback(context.WithoutCancel(ctx))
			}, err
		}
	} else {
		db := testserver.DB(t, plain)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		d = b.onDB(t, db, p.log.Logger())
		p.limit = func() int { return db.Stats().MaxOpenConnections }
		p.begin = func(ctx context.Context) (queue.Tx, func(bool) error, error) {
			tx, err := db.BeginTx(ctx, nil)
			return queue.SQLTx(tx), func(commit bool) error {
				if commit {
					return tx.Commit()
				}
				return tx.Rollback()
			}, err
		}
	}
	p.Client = queue.New(d)
	t.Cleanup(func() { storetest.OK(t, p.Close()) })
	return p
}

func (b backend) onDB(t *testing.T, db *sql.DB, logger *slog.Logger) driver.Driver {
	if b.isJEUS {
		return storetest.Must(jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.Dialect(b.kind), Logger: logger}))(t)
	}
	return storetest.Must(mysql.New(t.Context(), db, mysql.Options{Logger: logger}))(t)
}

// consume runs a consumer until the test ends.
func consume(t *testing.T, q *queue.Queue, opts queue.ConsumeOptions, handler queue.Handler) {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- q.Consume(ctx, handler, opts) }()
	t.Cleanup(func() {
		stop()
		storetest.OK(t, <-done)
	})
}

// inbox is a handler that notes the bodies that it gets.
type inbox struct{ bodies sync.Map }

func (i *inbox) handle(_ context.Context, m queue.Message) error {
	i.bodies.Store(string(m.Body), true)
	return nil
}

func (i *inbox) await(t *testing.T, body string) {
	t.Helper()
	storetest.Eventually(t, "the consumer has "+body, func() bool {
		_, ok := i.bodies.Load(body)
		return ok
	})
}

func send(t *testing.T, q *queue.Queue, body string) {
	t.Helper()
	storetest.Must(q.Send(t.Context(), queue.Outgoing{Body: []byte(body)}))(t)
}

// start runs fn on a goroutine. The result waits for its error, though not for ever.
func start(t *testing.T, what string, fn func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	return func() error {
		t.Helper()
		storetest.Eventually(t, what+" returns", func() bool { return len(done) > 0 })
		return <-done
	}
}
