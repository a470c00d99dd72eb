package postgres_test

import (
	"crypto/rand"
	"errors"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

const password = "hunter2"

func (f *fixture) changeURL(change func(*url.URL)) string {
	u, err := url.Parse(f.url)
	f.check(err)
	change(u)
	return u.String()
}

// as returns a client that logs in as a new role, which has only these grants.
func (f *fixture) as(grants string) *fixture {
	role := "oneq_" + strings.ToLower(rand.Text())
	f.exec("CREATE ROLE " + role + " LOGIN PASSWORD '" + password + "';" + strings.ReplaceAll(grants, "{role}", role))
	f.Cleanup(func() { f.exec("DROP OWNED BY " + role + "; DROP ROLE " + role) })
	return newFixture(f.TB, f.changeURL(func(u *url.URL) { u.User = url.UserPassword(role, password) }))
}

func wantCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), password) {
		t.Errorf("got %v, want an error that says %q and has no password", err, cause)
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	f := setUp(t)
	proxy := testserver.NewProxy(t, f.url)
	proxy.Refuse()
	f.url = f.as("").url
	for cause, url := range map[string]string{
		"cannot reach":                      f.changeURL(func(u *url.URL) { u.Host = proxy.Addr() }),
		"wrong PostgreSQL user or password": strings.Replace(f.url, password, password+"x", 1),
		"no such PostgreSQL database":       f.changeURL(func(u *url.URL) { u.Path = "/absent" }),
		`unknown URL option "unloged"`:      withOption(f.url, "unloged=true"),
		"unlogged must be true or false":    withOption(f.url, "unlogged=perhaps"),
	} {
		_, err := postgres.Open(f.ctx, url)
		wantCause(t, err, cause)
	}
}

func TestARoleNeedsOnlyTheDocumentedGrants(t *testing.T) {
	f := setUp(t)
	_, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)

	nobody := f.as("")
	_, err = nobody.client.Queue("jobs").Send(f.ctx, queue.Outgoing{})
	wantCause(t, err, "lacks a privilege")
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != "42501" || !errors.Is(err, queue.ErrNotStored) {
		t.Errorf("got %v, want ErrNotStored around the server's error", err)
	}

	app := f.as(`GRANT USAGE ON SCHEMA pgmq, oneq TO {role};
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pgmq, oneq TO {role};
		GRANT SELECT ON ALL SEQUENCES IN SCHEMA pgmq TO {role}`)
	q, err := app.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)
	app.send(q, "sent")
	f.check(app.client.Publish(f.ctx, "news", queue.Outgoing{Body: []byte("published")}))
	f.check(q.Archive(f.ctx, receipts(app.wantRead(q, 2, "sent", "published"))...))
	_, err = q.Metrics(f.ctx)
	f.check(err)
	_, err = app.client.Create(f.ctx, "other")
	wantCause(t, err, "lacks a privilege")
	wantCause(t, app.client.Drop(f.ctx, "jobs"), "lacks a privilege")
}

func TestALostReplyIsNotReportedAsNotStored(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	proxy := testserver.NewProxy(t, f.url)
	sender := newFixture(t, proxy.URL())
	proxy.LoseReply("only once")
	_, err := sender.client.Queue("jobs").Send(f.ctx, queue.Outgoing{Body: []byte("only once")})
	if wantCause(t, err, "lost the connection"); errors.Is(err, queue.ErrNotStored) {
		t.Errorf("got %v, though the server had the message", err)
	}
	f.eventually("the message is stored", func() bool { return f.value("SELECT count(*) FROM pgmq.q_jobs") != "0" })
	sender.send(sender.client.Queue("jobs"), "next")
	f.wantRead(q, 3, "only once", "next")
}

// A cancellation that arrives during a commit stays pending, and the server
// raises it when it logs the duration of that commit.
func TestASendCancelledDuringItsCommitIsNotReportedAsNotStored(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.Postgres, testserver.Config{Settings: map[string]string{"fsync": "on"}})
	f := newFixture(t, server.Database(t))
	f.create("jobs")
	sender := newFixture(t, withOption(f.url,
		"default_transaction_isolation=serializable&options=-ccommit_delay%3D100000%20-ccommit_siblings%3D0%20-clog_min_duration_statement%3D0"))
	for i := range 5 {
		body := strconv.Itoa(i)
		sent := make(chan error, 1)
		go func() {
			_, err := sender.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{{Body: []byte(body)}}})
			sent <- err
		}()
		for len(sent) == 0 {
			f.exec("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query = 'COMMIT' AND state = 'active' AND backend_xid IS NOT NULL")
		}
		if err := <-sent; errors.Is(err, driver.ErrNotStored) {
			f.want("rows after "+err.Error(), "0", "SELECT count(*) FROM pgmq.q_jobs WHERE message::text = $1", body)
		}
	}
	if f.value("SELECT count(*) FROM pgmq.q_jobs") == "0" {
		t.Error("no send reached its commit")
	}
}

func TestAMessageThatAConstraintRefusesIsInvalid(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.exec("ALTER TABLE pgmq.q_jobs ADD CHECK (message ? 'kind')")
	if _, err := q.Send(f.ctx, queue.Outgoing{Body: []byte("{}")}); !errors.Is(err, queue.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
}

func TestANilPoolOrTransactionIsInvalid(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	if _, err := postgres.New(f.ctx, nil, postgres.Options{}); !errors.Is(err, driver.ErrInvalid) {
		t.Errorf("New: got %v, want ErrInvalid", err)
	}
	for _, tx := range []driver.Tx{postgres.Tx(nil), driver.SQLTx{}} {
		_, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: make([]driver.Outgoing, 1), Tx: tx})
		if !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", tx.Kind(), err)
		}
	}
}

func TestATransactionOnAnotherDatabaseIsSuspected(t *testing.T) {
	f := setUp(t)
	tx := newFixture(t, testserver.PostgresURL(t)).begin(pgx.ReadCommitted)
	_, err := f.create("jobs").With(postgres.Tx(tx)).Send(f.ctx, queue.Outgoing{})
	wantCause(t, err, "the transaction is on another database")
}

// recovered waits until a queue takes writes. A call that meets a broken
// connection may fail.
func (f *fixture) recovered(q *queue.Queue) {
	f.Helper()
	f.eventually("the client works again", func() bool {
		_, err := q.PruneArchive(f.ctx, waitLimit)
		return err == nil
	})
}

func TestAClientOutlivesACrashAndUnloggedIDsKeepRising(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.Postgres, testserver.Config{})
	f := newFixture(t, server.Database(t))
	unlogged, logged := f.create("unlogged", queue.Unlogged()), f.create("logged")
	before := f.send(unlogged, "lost")[0]
	f.send(logged, "kept")

	f.check(server.Kill())
	f.eventually("the error says that the server is down", func() bool {
		_, err := logged.Metrics(f.ctx)
		return err != nil && strings.Contains(err.Error(), "cannot reach")
	})
	f.check(server.Start(f.ctx))
	f.recovered(logged)
	f.wantRead(logged, 2, "kept")
	if after := f.send(unlogged, "new")[0]; after <= before {
		t.Errorf("ID %d followed ID %d", after, before)
	}
	f.wantRead(unlogged, 2, "new")
}

func TestAStandbyIsNamedAndAFailoverIsFollowed(t *testing.T) {
	t.Parallel()
	primary := testserver.New(t, testserver.Postgres, testserver.Config{})
	f := newFixture(t, primary.Database(t))
	f.create("jobs")
	standby, err := primary.Standby(f.ctx)
	f.check(err)
	t.Cleanup(func() { f.check(standby.Close()) })

	reader := newFixture(t, strings.Replace(f.url, primary.Addr(), standby.Addr(), 1))
	f.eventually("the standby measures the queue", func() bool {
		_, err := reader.client.Queue("jobs").Metrics(f.ctx)
		return err == nil
	})
	_, err = reader.client.Queue("jobs").Peek(f.ctx, queue.PeekOptions{})
	f.check(err)
	_, err = reader.client.Queue("jobs").Send(f.ctx, queue.Outgoing{})
	wantCause(t, err, "read-only")
	_, err = reader.client.Create(f.ctx, "other")
	wantCause(t, err, "read-only")
	wantCause(t, reader.client.Ping(f.ctx), "it is a standby")
	if found := f.problems(reader.url); len(found) != 1 || !strings.Contains(found[0].Detail, "is a standby") {
		t.Errorf("doctor found %+v on a standby", found)
	}

	both := newFixture(t, strings.Replace(f.url, primary.Addr(), standby.Addr()+","+primary.Addr(), 1))
	q := both.client.Queue("jobs")
	both.send(q, "before")
	f.check(primary.Kill())
	_, err = postgres.Open(f.ctx, both.url)
	wantCause(t, err, "read-only")
	f.check(standby.Promote(f.ctx))
	both.recovered(q)
	both.send(q, "after")
	both.wantRead(q, 3, "before", "after")
}

func TestQueuesAndSubscriptionsSurviveDumpAndRestore(t *testing.T) {
	t.Parallel()
	var servers [2]*testserver.Server
	for i := range servers {
		servers[i] = testserver.New(t, testserver.Postgres, testserver.Config{})
	}
	f := newFixture(t, servers[0].Database(t))
	q := f.create("jobs", queue.Partitioned())
	_, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)
	f.send(q, "leased", `{"b":1,"a":2}`)
	leased := f.wantRead(q, 1, "leased")

	file, target := filepath.Join(t.TempDir(), "dump"), servers[1].Database(t)
	for _, cmd := range []*exec.Cmd{
		exec.CommandContext(f.ctx, servers[0].Tool("pg_dump"), "--format=custom", "--file="+file, f.url),
		exec.CommandContext(f.ctx, servers[1].Tool("pg_restore"), "--dbname="+target, file),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	f = newFixture(t, target)
	q = f.client.Queue("jobs")
	f.check(q.Delete(f.ctx, leased[0].Receipt))
	f.check(f.client.Publish(f.ctx, "news", queue.Outgoing{Body: []byte("new")}))
	f.wantRead(q, 3, `{"b":1,"a":2}`, "new")
}
