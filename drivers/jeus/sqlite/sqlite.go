// Package sqlite opens the JEUS driver on a SQLite file, which any number of
// processes on one machine may share. Importing it registers the URL schemes
// sqlite and jeus+sqlite. It links modernc.org/sqlite, which needs no cgo.
//
// To send in a transaction of your own, open the same file beside the driver.
// Without these two options, your transactions fail with SQLITE_BUSY whenever
// another connection writes:
//
//	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)&_txlock=immediate")
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	neturl "net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/drivers/jeus/internal/owned"
	"github.com/oneq-go/queue/drivers/jeus/internal/prefix"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() {
	driver.Register("sqlite", Open)
	driver.Register("jeus+sqlite", Open)
}

// settings are the PRAGMAs of each connection. In WAL mode only synchronous(FULL) syncs
// every commit, and on macOS only fullfsync makes a sync reach the disk. There is no
// busy_timeout, because the driver waits for locks itself.
const settings = "_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=journal_size_limit(67108864)&_pragma=cache_size(-16384)&_pragma=temp_store(MEMORY)"

// Open opens sqlite:PATH or jeus+sqlite:PATH, and creates the file if it is
// missing. The option prefix is [jeus.Options.Prefix], and pool_size is the most
// connections, 8 by default.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	opts, poolSize := jeus.Options{Dialect: jeus.SQLite}, 8
	u := urlopt.Parse(url)
	u.Text("prefix", &opts.Prefix)
	u.Int("pool_size", &poolSize)
	path := u.Path()
	if err := errors.Join(u.Done(), prefix.Check(opts.Prefix)); err != nil {
		return nil, err
	}
	if poolSize < 1 {
		return nil, fmt.Errorf("%w: URL option pool_size must be at least 1", driver.ErrInvalid)
	}
	path, err := checkPath(ctx, path)
	if err != nil {
		return nil, err
	}
	// A Windows path needs a slash before its drive.
	file := neturl.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings}
	connector, err := sqlite.NewConnector(file.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(cachingConnector{reserveConnector{connector, path}})
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	db.SetConnMaxIdleTime(5 * time.Minute)
	d, err := owned.New(ctx, db, opts)
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_NOTADB {
		return nil, fmt.Errorf("%w: %q is not a SQLite database: %w", driver.ErrFormat, path, e)
	} else if err != nil {
		return nil, fmt.Errorf("open %q: %w", path, err)
	}
	return d, nil
}

// checkPath rejects paths for which SQLite would give a vague error or none. It returns
// an absolute path, because the working directory may change before later connections
// open. It must not open the file, because closing it would drop the process's locks on
// the file.
func checkPath(ctx context.Context, path string) (string, error) {
	switch path {
	case "":
		return "", fmt.Errorf("%w: the URL names no file, as in sqlite:queues.db", driver.ErrInvalid)
	case ":memory:":
		return "", fmt.Errorf("%w: the URL must name a file: the URL memory: is for queues in memory", driver.ErrInvalid)
	}
	// Remove the slash before the Windows drive in sqlite:///C:/queues.db.
	if filepath.VolumeName(path[1:]) != "" && path[0] == '/' {
		path = path[1:]
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, os.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fmt.Errorf("cannot create %q: %w", path, err)
		}
		if err := opening.MayCreate(ctx, fmt.Sprintf("the file %q", path)); err != nil {
			return "", err
		}
	case err != nil:
		return "", err
	case !info.Mode().IsRegular() || info.Size() == 1:
		// SQLite treats a one-byte file as empty, and would overwrite it.
		return "", fmt.Errorf("%w: %q is not a SQLite database", driver.ErrFormat, path)
	case info.Size() == 0:
		// SQLite would initialize the empty file as a new database.
		if err := opening.MayCreate(ctx, fmt.Sprintf("the empty file %q", path)); err != nil {
			return "", err
		}
	}
	return path, nil
}
