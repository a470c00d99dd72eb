// Package testserver provides real database servers to tests and benchmarks.
//
// Most tests want only an empty database, from [PostgresURL], [PgBouncerURL] or
// [MySQLURL]. These share one server for each [Kind], started on first use. It
// is the one that ONEQ_TEST_POSTGRES_URL or ONEQ_TEST_MYSQL_URL names, else a
// container if a Docker engine answers, else a throwaway one from local
// binaries. Stop the shared servers from TestMain:
//
//	func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }
//
// A test that configures, stops or kills a server takes a private one from
// [New], which always runs from local binaries. A [Proxy] breaks connections.
//
// ONEQ_TEST_POSTGRES_VERSION (15 or 18) and ONEQ_TEST_MYSQL_VERSION (mariadb or
// 8.4) choose the version. Durability settings stay at the servers' defaults.
//
// Each function that takes a [testing.TB] has a twin that returns an error, for
// programs that are not tests.
package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
)

// Kind is a family of servers.
type Kind string

// The kinds of server. MySQL includes MariaDB.
const (
	Postgres Kind = "postgres"
	MySQL    Kind = "mysql"
)

// PostgresURL returns the URL of an empty database on the shared Postgres, and
// drops the database when the test ends.
func PostgresURL(tb testing.TB) string {
	tb.Helper()
	db, err := Scratch(context.Background(), Postgres)
	return dropLater(tb, db, err)
}

// MySQLURL is [PostgresURL] for the shared MariaDB or MySQL.
func MySQLURL(tb testing.TB) string {
	tb.Helper()
	db, err := Scratch(context.Background(), MySQL)
	return dropLater(tb, db, err)
}

// PgBouncerURL is [PostgresURL] through a PgBouncer in transaction mode.
func PgBouncerURL(tb testing.TB) string {
	tb.Helper()
	direct := PostgresURL(tb)
	bouncer, err := StartPgBouncer(context.Background(), direct)
	closeLater(tb, bouncer, err)
	return bouncer.URL()
}

// New starts a private server, and removes it when the test ends.
func New(tb testing.TB, kind Kind, config Config) *Server {
	tb.Helper()
	s, err := Start(context.Background(), kind, config)
	closeLater(tb, s, err)
	return s
}

// Database returns the URL of an empty database that lasts as long as s.
func (s *Server) Database(tb testing.TB) string {
	tb.Helper()
	db, err := s.Scratch(context.Background())
	if err != nil {
		tb.Fatal(err)
	}
	return db.URL
}

func dropLater(tb testing.TB, db *Database, err error) string {
	tb.Helper()
	closeLater(tb, db, err)
	return db.URL
}

func closeLater(tb testing.TB, c interface{ Close() error }, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := c.Close(); err != nil {
			tb.Error(err)
		}
	})
}

// Runner is what [Main] needs of a [testing.M].
type Runner interface{ Run() int }

// Main returns a Runner that runs m and then stops the shared servers.
func Main(m Runner) Runner { return stopping{m} }

type stopping struct{ tests Runner }

func (s stopping) Run() int {
	code := s.tests.Run()
	if err := StopShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return max(code, 1)
	}
	return code
}

// Scratch creates an empty database on the shared server of that kind.
func Scratch(ctx context.Context, kind Kind) (*Database, error) {
	s, ok := shared[kind]
	if !ok {
		return nil, fmt.Errorf("testserver: unknown kind %q", kind)
	}
	admin, err := s.get(ctx)
	if err != nil {
		return nil, err
	}
	return createDatabase(ctx, kind, admin)
}

// StopShared stops the shared servers that this process started.
func StopShared() error {
	var errs []error
	for _, s := range shared {
		s.mu.Lock()
		if s.stop != nil {
			errs = append(errs, s.stop())
		}
		s.url, s.stop, s.err = "", nil, nil
		s.mu.Unlock()
	}
	return errors.Join(errs...)
}

var shared = map[Kind]*sharedServer{
	Postgres: {kind: Postgres, env: "ONEQ_TEST_POSTGRES_URL"},
	MySQL:    {kind: MySQL, env: "ONEQ_TEST_MYSQL_URL"},
}

type sharedServer struct {
	kind Kind
	env  string

	mu   sync.Mutex
	url  string
	stop func() error
	err  error // kept, so that a hundred tests do not each wait for the same failure
}

func (s *sharedServer) get(ctx context.Context) (string, error) {
	if url := os.Getenv(s.env); url != "" {
		return url, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.url != "" || s.err != nil {
		return s.url, s.err
	}
	if dockerAnswers(ctx) {
		s.url, s.stop, s.err = startContainer(ctx, s.kind)
		return s.url, s.err
	}
	server, err := Start(ctx, s.kind, Config{})
	if err != nil {
		s.err = err
		return "", err
	}
	s.url, s.stop = server.URL(), server.Close
	return s.url, nil
}
