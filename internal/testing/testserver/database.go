package testserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// Database is a scratch database.
type Database struct {
	// URL has the form that the drivers take, with a user who may do anything.
	URL string

	admin, drop string
}

func createDatabase(ctx context.Context, kind Kind, admin string) (*Database, error) {
	u, err := parseURL(admin)
	if err != nil {
		return nil, err
	}
	name := "oneq_" + randomName()
	if err := Exec(ctx, admin, "CREATE DATABASE "+name); err != nil {
		return nil, err
	}
	u.Path = "/" + name
	db := &Database{URL: u.String(), admin: admin, drop: "DROP DATABASE IF EXISTS " + name}
	if kind == Postgres {
		db.drop += " WITH (FORCE)"
	}
	return db, nil
}

// Close drops the database.
func (d *Database) Close() error { return Exec(context.Background(), d.admin, d.drop) }

// Exec runs statements in turn on the database at a postgres:// or mysql:// URL.
func Exec(ctx context.Context, url string, statements ...string) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	db, err := OpenDB(url)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("testserver: %s: %w", statement, err)
		}
	}
	return nil
}

// DB is [OpenDB] for a test, which closes the pool when it ends.
func DB(tb testing.TB, url string) *sql.DB {
	tb.Helper()
	db, err := OpenDB(url)
	closeLater(tb, db, err)
	return db
}

// OpenDB returns a plain pool on the database at a postgres:// or mysql:// URL.
func OpenDB(url string) (*sql.DB, error) {
	if !strings.HasPrefix(url, "mysql:") {
		return sql.Open("pgx", url)
	}
	config, err := MySQLConfig(url)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// MySQLConfig translates a mysql:// URL for go-sql-driver/mysql.
func MySQLConfig(url string) (*mysql.Config, error) {
	u, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config, err := mysql.ParseDSN("tcp(" + u.Host + ")/?" + u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("testserver: %w", err)
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.DBName = strings.TrimPrefix(u.Path, "/")
	config.Logger = &mysql.NopLogger{}
	return config, nil
}

func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		// Do not return url.Parse's error, which would quote the password.
		return nil, errors.New("testserver: a server's URL must look like scheme://user:password@host:port/database")
	}
	return u, nil
}

// adminURL names a database that every server of the kind has.
func adminURL(kind Kind, user, password, addr string) string {
	u := url.URL{Scheme: string(kind), User: url.UserPassword(user, password), Host: addr, Path: "/mysql"}
	if kind == Postgres {
		u.Path, u.RawQuery = "/postgres", "sslmode=disable"
	}
	return u.String()
}

// randomName returns random text that is safe without quotes in SQL, URLs and configuration files.
func randomName() string { return strings.ToLower(rand.Text()[:16]) }
