package jeus_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	_ "github.com/oneq-go/queue/drivers/jeus/mysql"
	_ "github.com/oneq-go/queue/drivers/jeus/postgres"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }

var dialects = []jeus.Dialect{jeus.SQLite, jeus.Postgres, jeus.MySQL}
var servers = dialects[1:]

// database is an empty database.
type database struct {
	dialect jeus.Dialect
	// url opens the driver, and db is a plain pool such as a caller would have.
	url string
	db  *sql.DB
}

func newDatabase(tb testing.TB, dialect jeus.Dialect) database {
	tb.Helper()
	switch dialect {
	case jeus.Postgres:
		return onServer(tb, dialect, testserver.PostgresURL(tb))
	case jeus.MySQL:
		return onServer(tb, dialect, testserver.MySQLURL(tb))
	}
	path := filepath.Join(tb.TempDir(), "queues.db")
	db := must(sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)"))(tb)
	tb.Cleanup(func() { db.Close() })
	return database{dialect: dialect, url: "sqlite:" + path, db: db}
}

func onServer(tb testing.TB, dialect jeus.Dialect, url string) database {
	return database{dialect: dialect, url: "jeus+" + url, db: testserver.DB(tb, url)}
}

func (d database) with(option string) database {
	if strings.Contains(d.url, "?") {
		d.url += "&" + option
	} else {
		d.url += "?" + option
	}
	return d
}

// must unwraps a result, and ends the test on an error.
func must[T any](v T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return v
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// onEach runs a test on an empty database of each of the dialects.
func onEach(t *testing.T, dialects []jeus.Dialect, test func(*testing.T, database)) {
	t.Parallel()
	for _, dialect := range dialects {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, dialect))
		})
	}
}

func (d database) exec(tb testing.TB, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		must(d.db.ExecContext(tb.Context(), statement))(tb)
	}
}

// count returns the number of rows that "FROM from" has.
func (d database) count(tb testing.TB, from string) (n int) {
	tb.Helper()
	check(tb, d.db.QueryRowContext(tb.Context(), "SELECT COUNT(*) FROM "+from).Scan(&n))
	return n
}

func (d database) wantRows(tb testing.TB, from string, want int) {
	tb.Helper()
	if got := d.count(tb, from); got != want {
		tb.Errorf("%s has %d rows, want %d", from, got, want)
	}
}

func (d database) begin(tb testing.TB, isolation sql.IsolationLevel) driver.SQLTx {
	tb.Helper()
	tx := must(d.db.BeginTx(tb.Context(), &sql.TxOptions{Isolation: isolation}))(tb)
	tb.Cleanup(func() { _ = tx.Rollback() })
	return driver.SQLTx{Tx: tx}
}

// client calls a driver, and ends the test if a call fails or hangs.
type client struct {
	driver.Driver
	tb  testing.TB
	ctx context.Context
	tx  driver.Tx
}

// open returns a client on which the queues exist.
func (d database) open(tb testing.TB, queues ...string) client {
	tb.Helper()
	return newClient(tb, must(driver.Open(tb.Context(), d.url))(tb), queues...)
}

func newClient(tb testing.TB, d driver.Driver, queues ...string) client {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
	tb.Cleanup(func() {
		cancel()
		check(tb, d.Close())
	})
	for _, name := range queues {
		must(d.Create(ctx, driver.CreateRequest{Queue: name}))(tb)
	}
	return client{Driver: d, tb: tb, ctx: ctx}
}

func (c client) in(tx driver.Tx) client {
	c.tx = tx
	return c
}

func outgoing(n int) []driver.Outgoing {
	messages := make([]driver.Outgoing, n)
	for i := range messages {
		messages[i].Body = []byte(strings.Repeat("body", 64))
	}
	return messages
}

func (c client) send(queue string, n int) {
	c.tb.Helper()
	must(c.Send(c.ctx, driver.SendRequest{Queue: queue, Messages: outgoing(n), Tx: c.tx}))(c.tb)
}

func (c client) read(queue string, n int) (leases []driver.Lease) {
	c.tb.Helper()
	for _, m := range must(c.Read(c.ctx, driver.ReadRequest{Queue: queue, Max: n, Visibility: time.Hour, Tx: c.tx}))(c.tb).Messages {
		leases = append(leases, m.Lease)
	}
	return leases
}

// settle calls Delete or Archive, and wants every lease to hold.
func (c client) settle(call func(context.Context, driver.SettleRequest) (driver.SettleResult, error), queue string, leases []driver.Lease) {
	c.tb.Helper()
	held := must(call(c.ctx, driver.SettleRequest{Queue: queue, Leases: leases, Tx: c.tx}))(c.tb).Held
	if len(held) == 0 || slices.Contains(held, false) {
		c.tb.Fatalf("held = %v, want all", held)
	}
}

// subscribe creates queues and subscribes them to the topic "news".
func (c client) subscribe(queues ...string) {
	c.tb.Helper()
	for _, name := range queues {
		must(c.Create(c.ctx, driver.CreateRequest{Queue: name}))(c.tb)
		must(c.Subscribe(c.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "news", Queue: name}}))(c.tb)
	}
}

// publish gives n messages to every subscription, and returns how many those are.
func (c client) publish(topic string, n int) int {
	c.tb.Helper()
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	request := driver.PublishRequest{Topic: topic, Messages: outgoing(n), Select: func(string) []int { return all }, Tx: c.tx}
	return len(must(c.Publish(c.ctx, request))(c.tb).Queues)
}

func (c client) metrics(queue string) driver.MetricsResult {
	c.tb.Helper()
	return must(c.Metrics(c.ctx, driver.MetricsRequest{Queue: queue}))(c.tb)
}

func (c client) eventually(what string, done func() bool) {
	c.tb.Helper()
	for !done() {
		if c.ctx.Err() != nil {
			c.tb.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// mariaDB tells the two servers of the dialect MySQL apart.
func (d database) mariaDB(tb testing.TB) bool {
	return d.dialect == jeus.MySQL && d.count(tb, `DUAL WHERE VERSION() LIKE '%MariaDB%'`) == 1
}

// newUser returns the database as a new user sees it, who has no privilege on any
// table, and that user's name. The user is dropped when the test ends.
func (d database) newUser(tb testing.TB) (_ database, name string) {
	tb.Helper()
	name = "u" + strings.ToLower(rand.Text())
	drop := []string{"DROP USER " + name}
	if d.dialect == jeus.Postgres {
		d.exec(tb, "CREATE USER "+name+" PASSWORD 'secret'")
		drop = slices.Insert(drop, 0, "DROP OWNED BY "+name)
	} else {
		d.exec(tb, "CREATE USER "+name+" IDENTIFIED BY 'secret'")
	}
	address := must(url.Parse(strings.TrimPrefix(d.url, "jeus+")))(tb)
	admin := address.String()
	tb.Cleanup(func() { check(tb, testserver.Exec(context.Background(), admin, drop...)) })
	address.User = url.UserPassword(name, "secret")
	return onServer(tb, d.dialect, address.String()), name
}

// grant gives a user privileges on each of the tables, which are named without their prefix.
func (d database) grant(tb testing.TB, user, privileges string, tables ...string) {
	tb.Helper()
	for _, table := range tables {
		d.exec(tb, "GRANT "+privileges+" ON oneq_"+table+" TO "+user)
	}
}

var allTables = []string{"meta", "dest", "dsub", "mesge", "dmsg"}

func wantError(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Fatalf("got the error %v, want one with %q", err, text)
	}
}
