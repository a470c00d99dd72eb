// Package testserver provides real database servers to tests and benchmarks.
//
// Most tests want only an empty database, from [PostgresURL], [PgBouncerURL] or
// [MySQLURL]. These share one server for each [Kind], started on first use. It
// is the one that ONEQ_TEST_POSTGRES_URL or ONEQ_TEST_MYSQL_URL names, else a
// throwaway one from local binaries. The command in ./container sets those
// variables to servers in containers. Stop the shared servers from TestMain:
//
//	func TestMain(m *testing.M) { goleak.VerifyTestMain(testserver.Main(m)) }
//
// A test that configures, stops or kills a server takes a private one from
// [New], which always runs from local binaries. A [Proxy] breaks connections,
// and [Server.SwitchOver] makes a replica the primary.
//
// MongoDB's replica sets and sharded clusters come from package mongocluster.
//
// ONEQ_TEST_POSTGRES_VERSION (15 or 18) and ONEQ_TEST_MYSQL_VERSION (mariadb or
// 8.4) choose the version. Durability settings stay at the servers' defaults.
//
// Every driver's tests import this package, so whatever it imports lands in the
// go.sum of every program that uses a driver.
//
// Programs that are not tests use [Scratch], [StopShared], [Start] and
// [StartProxy], which return their errors.
package testserver

import (
	"context"
	"fmt"
	"os"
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
	bouncer, err := startPgBouncer(context.Background(), direct)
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
