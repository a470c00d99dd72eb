package contender

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	mysqlclient "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// Store is where one of oneq's drivers keeps its messages. A place is one
// scratch instance of it: a database's URL, or a directory.
type Store struct {
	Name   string
	server *server // nil for an embedded store
	url    func(place string) string
	delay  time.Duration
}

// The stores, each named as in the rows.
var (
	Memory       = Store{Name: "memory", url: func(string) string { return "memory:" }}
	Badger       = Store{Name: "badger", url: func(dir string) string { return "badger:" + filepath.ToSlash(dir) }}
	SQLite       = Store{Name: "sqlite", url: func(dir string) string { return "sqlite:" + sqliteFile(dir) }}
	Postgres     = Store{Name: "postgres", server: postgresServer, url: postgresPooled}
	MySQL        = Store{Name: "mysql", server: mysqlServer, url: mysqlPooled}
	JEUSPostgres = Store{Name: "jeus-postgres", server: postgresServer, url: func(db string) string { return "jeus+" + postgresPooled(db) }}
	JEUSMySQL    = Store{Name: "jeus-mysql", server: mysqlServer, url: func(db string) string { return "jeus+" + mysqlPooled(db) }}
)

func sqliteFile(dir string) string { return filepath.ToSlash(filepath.Join(dir, "queue.db")) }

func postgresPooled(db string) string { return withOption(db, fmt.Sprint("pool_max_conns=", poolSize)) }

func mysqlPooled(db string) string { return withOption(db, fmt.Sprint("pool_size=", poolSize)) }

func withOption(address, option string) string {
	if u, err := url.Parse(address); err == nil && u.RawQuery != "" {
		return address + "&" + option
	}
	return address + "?" + option
}

// server is one of testserver's shared servers.
type server struct {
	kind testserver.Kind

	probed  sync.Once
	version string
	err     error
}

var (
	postgresServer = &server{kind: testserver.Postgres}
	mysqlServer    = &server{kind: testserver.MySQL}
)

// Version starts the store's server if need be, and returns its version or why
// there is none. It is empty for an embedded store.
func (s Store) Version(ctx context.Context) (string, error) {
	if s.server == nil {
		return "", nil
	}
	s.server.probed.Do(func() { s.server.version, s.server.err = s.probe(ctx) })
	return s.server.version, s.server.err
}

func (s Store) probe(ctx context.Context) (version string, err error) {
	var cleanup workload.Cleanup
	defer func() { err = errors.Join(err, cleanup.Close()) }()
	query := "SELECT CONCAT('MySQL ', VERSION())"
	if s.server == postgresServer {
		query = "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1)"
		// Run the contenders that are compared with pgmq on the same server as pgmq.
		if pgmq := os.Getenv(pgmqVariable); pgmq != "" {
			if err := os.Setenv("ONEQ_TEST_POSTGRES_URL", pgmq); err != nil {
				return "", err
			}
		}
	}
	place, err := s.scratch(ctx, &cleanup)
	if err != nil {
		return "", fmt.Errorf("no %s server: %w", s.server.kind, err)
	}
	if s.server == mongoServer {
		return mongoVersion(ctx, place)
	}
	return queryOne[string](ctx, place, query)
}

// ServerVariables returns the environment variables with which another process uses the
// same SQL server as this one. There are none for an embedded store.
func (s Store) ServerVariables(ctx context.Context, cleanup *workload.Cleanup) ([]string, error) {
	if s.server == nil {
		return nil, nil
	}
	place, err := s.scratch(ctx, cleanup)
	return []string{s.server.kind.URLVariable() + "=" + place}, err
}

// StopServers stops the throwaway servers.
func StopServers() error { return errors.Join(testserver.StopShared(), mongocluster.StopShared()) }

func (s Store) scratch(ctx context.Context, cleanup *workload.Cleanup) (place string, err error) {
	if s.server == mongoServer {
		return scratchMongo(ctx, cleanup)
	}
	if s.server != nil {
		db, err := testserver.Scratch(ctx, s.server.kind)
		if err != nil {
			return "", err
		}
		cleanup.Add(db.Close)
		if s.delay > 0 {
			return startDelayingProxy(db.URL, s.delay, cleanup)
		}
		return db.URL, nil
	}
	dir, err := os.MkdirTemp("", "oneq-bench-")
	if err == nil {
		cleanup.Add(func() error { return os.RemoveAll(dir) })
	}
	return dir, err
}

// diskUse is in bytes, and leaves out a server's log.
func (s Store) diskUse(ctx context.Context, place string) (size int64, err error) {
	switch s.server {
	case postgresServer:
		return queryOne[int64](ctx, place, "SELECT pg_database_size(current_database())")
	case mongoServer:
		return mongoDiskUse(ctx, place)
	case mysqlServer:
		// information_schema.tables would give figures that are up to a day old.
		const query = "SELECT SUM(file_size) FROM information_schema.%s WHERE name LIKE CONCAT(DATABASE(), '/%%')"
		if size, err = queryOne[int64](ctx, place, fmt.Sprintf(query, "innodb_tablespaces")); err == nil {
			return size, nil
		}
		return queryOne[int64](ctx, place, fmt.Sprintf(query, "innodb_sys_tablespaces")) // MariaDB's name for it
	}
	err = filepath.WalkDir(place, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			size += allocated(info)
		}
		if errors.Is(err, fs.ErrNotExist) { // the store has just removed it
			return nil
		}
		return err
	})
	return size, err
}

func queryOne[T any](ctx context.Context, place, query string) (value T, err error) {
	db, err := testserver.OpenDB(place)
	if err != nil {
		return value, err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, query).Scan(&value)
	return value, err
}

// postgresDB is a database on Postgres. A peer that embeds it is an Analyzer and a Pinner.
type postgresDB struct {
	url string
	// only is the table to analyze, or empty for all.
	only string
}

func (p postgresDB) Analyze(ctx context.Context) error {
	// A small sample is enough to tell the planner how large the tables are.
	return testserver.Exec(ctx, p.url, "DO $$ BEGIN SET LOCAL default_statistics_target = 5; ANALYZE "+p.only+"; END $$")
}

func (p postgresDB) Pin(ctx context.Context, cleanup *workload.Cleanup) error {
	pool, err := p.pool(ctx, cleanup)
	if err != nil {
		return err
	}
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	// The pool closes a connection that comes back inside a transaction.
	cleanup.Add(func() error { conn.Release(); return nil })
	_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	return err
}

func (p postgresDB) pool(ctx context.Context, cleanup *workload.Cleanup) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(ctx, postgresPooled(p.url))
	if err == nil {
		cleanup.Add(func() error { pool.Close(); return nil })
	}
	return pool, err
}

// scratchMySQL opens a peer's pool on a new database.
func scratchMySQL(ctx context.Context, cleanup *workload.Cleanup) (*sql.DB, error) {
	place, err := MySQL.scratch(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	config, err := testserver.MySQLConfig(place)
	if err != nil {
		return nil, err
	}
	config.InterpolateParams = true // one round trip for a statement, not three
	connector, err := mysqlclient.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	cleanup.Add(db.Close)
	return db, nil
}

// scratchSQLite opens a peer's database with oneq's durability and cache, and the
// single connection that goqite's README asks for.
func scratchSQLite(ctx context.Context, cleanup *workload.Cleanup) (*sql.DB, error) {
	dir, err := SQLite.scratch(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	const settings = "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=cache_size(-16384)"
	db, err := sql.Open("sqlite", sqliteFile(dir)+settings)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	cleanup.Add(db.Close)
	return db, nil
}
