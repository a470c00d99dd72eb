package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// testTimeout limits every call and wait in a test. It is below InnoDB's lock wait
// timeout, so a call that waits for a lock fails.
const testTimeout = 45 * time.Second

// env is a client, and a plain pool on the same database.
type env struct {
	testing.TB
	url string
	db  *sql.DB
	c   *queue.Client
}

// newEnv opens a new database with the given URL options.
func newEnv(tb testing.TB, options string) *env {
	return envAt(tb, testserver.MySQLURL(tb), options)
}

func envAt(tb testing.TB, url, options string) *env {
	e := &env{TB: tb, url: url, db: testserver.DB(tb, url)}
	e.c = e.open(options)
	return e
}

func withOptions(url, options string) string {
	if strings.Contains(url, "?") {
		return url + "&" + options
	}
	return url + "?" + options
}

// open returns another client, as a second process would have.
func (e *env) open(options string) *queue.Client {
	e.Helper()
	c, err := queue.Open(e.ctx(), withOptions(e.url, options))
	e.ok(err)
	e.Cleanup(func() { c.Close() })
	return c
}

// onPool returns a client on the caller's pool.
func (e *env) onPool(db *sql.DB) *queue.Client {
	e.Helper()
	d, err := mysql.New(e.ctx(), db, mysql.Options{Friendica: true})
	e.ok(err)
	c := queue.New(d)
	e.Cleanup(func() { c.Close() })
	return c
}

func (e *env) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	e.Cleanup(cancel)
	return ctx
}

func (e *env) ok(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// refused checks that err is target, and mentions words.
func (e *env) refused(err, target error, words string) {
	e.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), words) {
		e.Fatalf("got error %v, want %q and a mention of %q", err, target, words)
	}
}

// queue returns a queue of the driver's own table, or a Friendica command if the name is capitalised.
func (e *env) queue(name string) *queue.Queue {
	e.Helper()
	if name != strings.ToLower(name) {
		return e.c.Queue(name)
	}
	q, err := e.c.Create(e.ctx(), name)
	e.ok(err)
	return q
}

// onBothTables runs a test on a queue of each table.
func onBothTables(t *testing.T, test func(e *env, q *queue.Queue)) {
	for _, name := range []string{"jobs", "Notifier"} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, "friendica=true")
			test(e, e.queue(name))
		})
	}
}

func (e *env) isMariaDB() bool {
	return strings.Contains(value[string](e, e.db, `SELECT VERSION()`), "MariaDB")
}

func (e *env) begin() *sql.Tx {
	e.Helper()
	tx, err := e.db.BeginTx(context.Background(), nil)
	e.ok(err)
	e.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// numbered returns n messages that suit Friendica too: [0], [1] and so on.
func numbered(n int) []queue.Outgoing {
	out := make([]queue.Outgoing, n)
	for i := range out {
		out[i].Body = fmt.Appendf(nil, "[%d]", i)
	}
	return out
}

func (e *env) send(q *queue.Queue, out ...queue.Outgoing) []int64 {
	e.Helper()
	ids, err := q.SendBatch(e.ctx(), out)
	e.ok(err)
	return ids
}

func body(text string) queue.Outgoing { return queue.Outgoing{Body: []byte(text)} }

// read reads up to limit messages for an hour, and checks that it got want.
func (e *env) read(q *queue.Queue, limit, want int) []queue.Message {
	e.Helper()
	msgs, err := q.Read(e.ctx(), queue.ReadOptions{Max: limit, Visibility: time.Hour})
	e.ok(err)
	if len(msgs) != want {
		e.Fatalf("read %d messages from %s, want %d", len(msgs), q.Name(), want)
	}
	return msgs
}

// wantBodies reads everything visible, and checks the bodies.
func (e *env) wantBodies(q *queue.Queue, want ...string) []queue.Message {
	e.Helper()
	msgs := e.read(q, len(want)+1, len(want))
	for i, m := range msgs {
		if string(m.Body) != want[i] {
			e.Fatalf("message %d of %s is %.60q (%d bytes), want %.60q (%d bytes)", i, q.Name(), m.Body, len(m.Body), want[i], len(want[i]))
		}
	}
	return msgs
}

func (e *env) metrics(q *queue.Queue) queue.Metrics {
	e.Helper()
	m, err := q.Metrics(e.ctx())
	e.ok(err)
	return m
}

func (e *env) eventually(what string, done func() bool) {
	e.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.Fatalf("still waiting until %s", what)
		}
	}
}

// wantNoRows checks that a query counts no rows.
func (e *env) wantNoRows(query string) {
	e.Helper()
	if n := value[int](e, e.db, query); n != 0 {
		e.Fatalf("%s gave %d, want 0", query, n)
	}
}

func receipts(msgs []queue.Message) []queue.Receipt {
	all := make([]queue.Receipt, len(msgs))
	for i, m := range msgs {
		all[i] = m.Receipt
	}
	return all
}

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

func exec(tb testing.TB, db *sql.DB, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			tb.Fatalf("%.200s: %v", statement, err)
		}
	}
}

func value[T int | string](tb testing.TB, db *sql.DB, query string) (v T) {
	tb.Helper()
	if err := db.QueryRow(query).Scan(&v); err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	return v
}

func wantTables(tb testing.TB, db *sql.DB, want int) {
	tb.Helper()
	if n := value[int](tb, db, `SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()`); n != want {
		tb.Errorf("the database has %d tables, want %d", n, want)
	}
}

// series is a table of the numbers i from 0 to 10^digits - 1.
func series(digits int) string {
	const digit = `(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)`
	sum, from := "d0.d", digit+" d0"
	for n := 1; n < digits; n++ {
		sum, from = fmt.Sprintf("(%s) * 10 + d%d.d", sum, n), fmt.Sprintf("%s, %s d%d", from, digit, n)
	}
	return fmt.Sprintf("(SELECT %s AS i FROM %s) series", sum, from)
}
