package pgdb_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

func TestBadURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for url, want := range map[string]string{
		"postgres:u:hunter2@h/db":                 "must have the form",
		"postgres://u:x@hunter2@h/db":             "@ out of place",
		"postgres://u:12/hunter2@h/db":            "@ out of place",
		"postgres://u:x@y?hunter2=z@h/db":         "@ out of place",
		"postgres://u:hunter2%zz@h/db":            "malformed",
		"postgres://u:hunter2@[::1/db":            "malformed",
		"postgres://h/db?password=x&hunter2":      "malformed",
		"postgres://u:hunter2/db":                 "invalid port",
		"postgres://u:hunter2@h/db?sslmode=maybe": "sslmode",
		"postgres://u:hunter2@h/db?unloged=true":  `unknown URL option "unloged"`,
		"postgres://u:hunter2@h?pool_max_conns=0": "pool_max_conns",
	} {
		_, err := pgdb.ParseURL(url)
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an ErrInvalid with %q and no password", url, err, want)
		}
	}
}

func TestTheStoresOwnParametersAreAccepted(t *testing.T) {
	config, err := pgdb.ParseURL("postgresql://u:p%40ss@/db?host=/run/pg&pool_max_conns=7&TimeZone=UTC&app.tenant=a")
	if err != nil {
		t.Fatal(err)
	}
	conn := config.ConnConfig
	if config.MaxConns != 7 || conn.Password != "p@ss" || conn.Host != "/run/pg" || conn.RuntimeParams["app.tenant"] != "a" {
		t.Errorf("got %d connections and %+v", config.MaxConns, conn)
	}
}

func TestOnlySeveralHostsInsistOnAWritableOne(t *testing.T) {
	for url, want := range map[string]bool{"postgres://a/db": false, "postgres://a,b/db": true, "postgres://a:1,a:2/db": true} {
		config, err := pgdb.ParseURL(url)
		if err != nil {
			t.Fatal(err)
		}
		if got := config.ConnConfig.ValidateConnect != nil; got != want {
			t.Errorf("%s: checks the host: %v, want %v", url, got, want)
		}
	}
}

func TestNothingStoredIsClaimedOnlyWhenCertain(t *testing.T) {
	for err, want := range map[error]bool{
		&pgconn.PgError{SeverityUnlocalized: "ERROR", Code: "40P01"}: true,
		&pgconn.PgError{SeverityUnlocalized: "FATAL", Code: "57P01"}: false,
		&pgconn.PgError{SeverityUnlocalized: "ERROR", Code: "08P01"}: false,
		&pgconn.PgError{SeverityUnlocalized: "ERROR", Code: "57014"}: false,
		io.ErrUnexpectedEOF: false,
		context.Canceled:    false,
	} {
		if got := pgdb.NothingStored(fmt.Errorf("send: %w", err)); got != want {
			t.Errorf("%v: got %v, want %v", err, got, want)
		}
	}
}
