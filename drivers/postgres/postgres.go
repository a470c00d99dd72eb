// Package postgres keeps queues in PostgreSQL 15 or later, in the tables of
// pgmq. It needs no extension, and where pgmq is installed its functions and
// clients work on the same queues.
//
// Importing the package registers the URL schemes postgres and postgresql:
//
//	postgres://user:password@host:5432/database?normalize_json=true
//
// [New] builds the driver on a pool that the program already has, and [Tx] lets
// a call join one of the program's transactions. docs/drivers/postgres.md covers locks,
// privileges, poolers and vacuuming.
package postgres

import (
	"context"
	"log/slog"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/notify"
	"github.com/oneq-go/queue/internal/lru"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/poll"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

func init() {
	driver.Register("postgres", Open)
	driver.Register("postgresql", Open)
	migrate.RegisterScript("postgres", script)
	migrate.RegisterScript("postgresql", script)
}

// Options adjust the driver. Each is also a URL option, named in brackets.
type Options struct {
	// Unlogged [unlogged] makes every queue that this driver creates unlogged:
	// faster, but emptied by a crash of the server and absent from standbys.
	Unlogged bool
	// Partitioned [partitioned] makes every queue that this driver creates
	// partitioned by ID, so that a drained backlog's space is freed at once.
	Partitioned bool
	// NormalizeJSON [normalize_json] stores a JSON body as jsonb alone, with no record of
	// its original text. The body comes back as jsonb formats it: other spacing, escapes and
	// key order, no exponents, and only the last of equal keys.
	NormalizeJSON bool
	// PollOnly [poll_only] turns off LISTEN and NOTIFY. Waiting readers then find
	// other clients' messages by polling.
	PollOnly bool
	// Logger gets the failures of background work, and the reasons for which the
	// driver replaces its connections. It has no URL option. The default is
	// [slog.Default].
	Logger *slog.Logger
}

type store struct {
	driver.Base
	options Options
	server  server

	pool     *pgxpool.Pool
	ownsPool bool
	// spare is a small second pool. It serves the listener, the poll, lease renewals, and
	// the lookups that a call in the caller's transaction makes outside that transaction.
	// Callers' transactions may be holding every connection of pool.
	spare   *pgxpool.Pool
	watcher *connwatch.Watcher[*pooledConn]

	queues lru.Cache[string, *table]
	routes lru.Cache[string, *route]
	side   *sidetable.Tables

	database               pgcheck.Database
	blocked, blockedUrgent blockedStatements

	notifier   *notify.Notifier
	listener   *notify.Listener
	poller     *poll.Poller
	pollGroups []*pollGroup

	// life is cancelled by Close, which then waits for the goroutines in background.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
}

func (s *store) Features() driver.Features {
	return driver.Features{
		Watch:         true,
		ParallelSends: true,
		Move:          true,
		Topics:        true,
		Tx:            true,
		ForeignNames:  true,
		CheckHealth:   true,
		NoWait:        true,
		LockTimeout:   s.server.lockLimit,
		DryRun:        true,
		Logger:        s.options.Logger,
		Records:       true,
		Keys:          true,
		Groups:        true,
		Migrate:       true,
		Notes:         true,
		PeekExact:     true,
		CountArchive:  true,
	}
}

func (s *store) Close() error {
	s.poller.Close()
	s.end()
	s.background.Wait()
	s.watcher.Close()
	s.spare.Close()
	if s.ownsPool {
		s.pool.Close()
	}
	return nil
}
