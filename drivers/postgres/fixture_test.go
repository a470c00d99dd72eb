package postgres_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// waitLimit is how long something that must happen in the end may take.
const waitLimit = time.Minute

// fixture is a client, and plain SQL on the same database to stand for an
// operator or another program.
type fixture struct {
	testing.TB
	ctx    context.Context
	url    string
	pool   *pgxpool.Pool
	driver driver.Driver
	client *queue.Client
}

// setUp runs the test beside the others, on a database of its own.
func setUp(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, testserver.PostgresURL(t))
}

func newFixture(tb testing.TB, url string) *fixture {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*waitLimit)
	tb.Cleanup(cancel)
	d, err := postgres.Open(ctx, url)
	if err != nil {
		tb.Fatal(err)
	}
	f := &fixture{TB: tb, ctx: ctx, url: url, pool: newPool(tb, url), driver: d, client: queue.New(d)}
	tb.Cleanup(func() { f.check(f.client.Close()) })
	return f
}

func withOption(url, option string) string {
	if strings.Contains(url, "?") {
		return url + "&" + option
	}
	return url + "?" + option
}

var driverOption = regexp.MustCompile(`[?&](unlogged|partitioned|normalize_json|poll_only)=true`)

// newPool ignores the driver's options, which must come last.
func newPool(tb testing.TB, url string) *pgxpool.Pool {
	tb.Helper()
	config, err := pgxpool.ParseConfig(driverOption.ReplaceAllString(url, ""))
	if err != nil {
		tb.Fatal(err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 32
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(pool.Close)
	return pool
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) exec(sql string, args ...any) {
	f.Helper()
	_, err := f.pool.Exec(f.ctx, sql, args...)
	f.check(err)
}

// value returns the only value of a query as text.
func (f *fixture) value(sql string, args ...any) string {
	f.Helper()
	var v any
	f.check(f.pool.QueryRow(f.ctx, sql, args...).Scan(&v))
	return fmt.Sprint(v)
}

func (f *fixture) want(what, want, sql string, args ...any) {
	f.Helper()
	if got := f.value(sql, args...); got != want {
		f.Errorf("%s: got %s, want %s", what, got, want)
	}
}

func (f *fixture) begin(level pgx.TxIsoLevel) pgx.Tx {
	f.Helper()
	tx, err := f.pool.BeginTx(f.ctx, pgx.TxOptions{IsoLevel: level})
	f.check(err)
	f.Cleanup(func() { _ = tx.Rollback(f.ctx) })
	return tx
}

func (f *fixture) create(name string, opts ...queue.CreateOption) *queue.Queue {
	f.Helper()
	q, err := f.client.Create(f.ctx, name, opts...)
	f.check(err)
	return q
}

func (f *fixture) send(q *queue.Queue, bodies ...string) []int64 {
	f.Helper()
	msgs := make([]queue.Outgoing, len(bodies))
	for i, body := range bodies {
		msgs[i].Body = []byte(body)
	}
	ids, err := q.SendBatch(f.ctx, msgs)
	f.check(err)
	return ids
}

func (f *fixture) read(q *queue.Queue, n int) []queue.Message {
	f.Helper()
	msgs, err := q.Read(f.ctx, queue.ReadOptions{Max: n, Visibility: time.Hour})
	f.check(err)
	return msgs
}

// wantRead reads up to n messages and checks their bodies.
func (f *fixture) wantRead(q *queue.Queue, n int, want ...string) []queue.Message {
	f.Helper()
	msgs := f.read(q, n)
	got := make([]string, len(msgs))
	for i, m := range msgs {
		got[i] = string(m.Body)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("read %.100q, want %.100q", got, want)
	}
	return msgs
}

func receipts(msgs []queue.Message) []queue.Receipt {
	all := make([]queue.Receipt, len(msgs))
	for i, m := range msgs {
		all[i] = m.Receipt
	}
	return all
}

func (f *fixture) eventually(what string, done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

// backlog adds n messages that became visible an hour ago, all at once.
func (f *fixture) backlog(name string, n int) {
	f.Helper()
	f.exec("INSERT INTO pgmq.q_"+name+" (vt, message) SELECT now() - interval '1 hour', to_jsonb(n) FROM generate_series(1, $1::int) n", n)
}
