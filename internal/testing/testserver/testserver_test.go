package testserver_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, url, query, want string) {
	t.Helper()
	db, err := testserver.OpenDB(url)
	must(t, err)
	defer db.Close()
	var got string
	must(t, db.QueryRowContext(t.Context(), query).Scan(&got))
	if got != want {
		t.Fatalf("%s gave %s, want %s", query, got, want)
	}
}

const (
	createTable = "CREATE TABLE t (n int)"
	insertRow   = "INSERT INTO t VALUES (1)"
	countRows   = "SELECT count(*) FROM t"
)

func TestScratchDatabasesAreSeparateAndDropped(t *testing.T) {
	t.Parallel()
	for name, scratch := range map[string]func(testing.TB) string{
		"postgres": testserver.PostgresURL, "pgbouncer": testserver.PgBouncerURL, "mysql": testserver.MySQLURL,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var first string
			t.Run("in use", func(t *testing.T) {
				first = scratch(t)
				second := scratch(t)
				must(t, testserver.Exec(t.Context(), first, createTable, insertRow))
				must(t, testserver.Exec(t.Context(), second, createTable))
				wantValue(t, second, countRows, "0")
			})
			if name != "pgbouncer" && testserver.Exec(t.Context(), first, "SELECT 1") == nil {
				t.Error("the database outlived its test")
			}
		})
	}
}

func TestPrivateServerKeepsCommitsAndSettingsAcrossKillAndRestart(t *testing.T) {
	t.Parallel()
	for kind, query := range map[testserver.Kind]string{
		testserver.Postgres: "SHOW max_connections", testserver.MySQL: "SELECT @@max_connections",
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			s := testserver.New(t, kind, testserver.Config{Settings: map[string]string{"max_connections": "42"}})
			db := s.Database(t)
			must(t, testserver.Exec(ctx, db, createTable, insertRow))
			wantValue(t, db, query, "42")

			wrong, err := url.Parse(db)
			must(t, err)
			wrong.User = url.UserPassword(wrong.User.Username(), "wrong")
			if testserver.Exec(ctx, wrong.String(), countRows) == nil {
				t.Error("the server took a wrong password")
			}

			must(t, s.Kill())
			if testserver.Exec(ctx, db, countRows) == nil {
				t.Fatal("a killed server answered")
			}
			must(t, s.Start(ctx))
			wantValue(t, db, countRows, "1")
			s.Set("max_connections", "43")
			must(t, s.Restart(ctx))
			wantValue(t, db, query, "43")
		})
	}
}

func TestProxyBreaksConnections(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	direct := testserver.MySQLURL(t)
	proxy := testserver.NewProxy(t, direct)
	must(t, testserver.Exec(ctx, proxy.URL(), createTable))

	lost := proxy.LoseReply("INSERT")
	if testserver.Exec(ctx, proxy.URL(), insertRow) == nil {
		t.Fatal("the reply got through")
	}
	<-lost
	wantValue(t, direct, countRows, "1")

	conn, err := testserver.DB(t, proxy.URL()).Conn(ctx)
	must(t, err)
	defer conn.Close()
	proxy.Cut()
	if conn.PingContext(ctx) == nil {
		t.Error("a connection survived Cut")
	}

	proxy.Stall()
	short, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if err := testserver.Exec(short, proxy.URL(), countRows); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("during Stall: %v, want the deadline", err)
	}
	proxy.Refuse()
	if testserver.Exec(ctx, proxy.URL(), countRows) == nil {
		t.Error("a connection was made during Refuse")
	}
	proxy.Resume()
	wantValue(t, proxy.URL(), countRows, "1")
}

func TestUnknownVersionNamesTheChoices(t *testing.T) {
	t.Parallel()
	_, err := testserver.Start(t.Context(), testserver.Postgres, testserver.Config{Version: "9"})
	if err == nil || !strings.Contains(err.Error(), "15 or 18") {
		t.Fatalf("got %v", err)
	}
}

func TestBadURLIsNotQuoted(t *testing.T) {
	t.Setenv("ONEQ_TEST_MYSQL_URL", "mysql://user:secret%zz@127.0.0.1:0/db")
	_, err := testserver.Scratch(t.Context(), testserver.MySQL)
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v", err)
	}
}
