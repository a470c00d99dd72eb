// Package mysql keeps queues in MySQL or MariaDB, in a table laid out like
// Friendica's workerqueue. It can also feed and drain the workerqueue of a live
// Friendica. docs/drivers/mysql.md is the manual.
//
// Importing it registers the URL schemes mysql and mariadb:
//
//	mysql://user:password@host:3306/database?friendica=true
//
// A DSN that the program's own sql.Open takes works too, after the scheme:
//
//	dsn := "user:password@tcp(host:3306)/database"
//	db, err := sql.Open("mysql", dsn)
//	c, err := queue.Open(ctx, "mysql://"+dsn)
//
// The driver takes a *sql.Tx on the same database as the caller's transaction,
// through queue.SQLTx.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/friendica"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqldb"
	"github.com/oneq-go/queue/internal/store/poll"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

func init() {
	driver.Register("mysql", Open)
	driver.Register("mariadb", Open)
}

// Options configure the driver. The zero value is the default.
type Options struct {
	// Friendica makes each queue name that is not portable, such as Notifier, a
	// command in Friendica's workerqueue table. Portable names stay in the
	// driver's own table. Its URL option is friendica.
	Friendica bool
	// Logger gets the failures of background work, the reasons for which the driver
	// replaces its connections, and each damaged message that a Read or Peek leaves
	// out. The default is slog.Default().
	Logger *slog.Logger
}

type store struct {
	driver.Base
	db     *sql.DB
	pool   *sqldb.Pool
	ownsDB bool
	server mysqldb.Server
	logger *slog.Logger
	// runner's transactions are READ COMMITTED, so that an index scan takes no gap locks.
	// keyRunner is for transactions that access rows only by key. It keeps the session's
	// isolation level if setting the level would cost a round trip.
	runner, keyRunner sqldb.Runner
	// readRunner's transactions are READ UNCOMMITTED. They lock rows as runner's do, and check
	// each row again once it is locked. At this level the search for candidates skips rows
	// with an uncommitted claim, and the server need not rebuild old versions of rows.
	readRunner sqldb.Runner

	own *ownTable
	// friendica is nil without Options.Friendica.
	friendica *friendicaTable
	side      *sidetable.Tables

	// known holds the names of queues that were seen to exist. idle holds the names of queues
	// whose last Read found nothing. Both are only hints: a wrong entry affects speed and
	// locking, but not results.
	known, idle sync.Map
	cursors     scanCursors

	poller  *poll.Poller
	sweeper *sqldb.Sweeper
	// needsSweep says that this driver may have marked rows as done since its last sweep.
	needsSweep atomic.Bool
}

func newStore(ctx context.Context, db *sql.DB, server mysqldb.Server, opts Options) (*store, error) {
	if err := setUp(ctx, db, server, opts); err != nil {
		return nil, err
	}
	token := plainToken(rand.Uint64() >> 1)
	s := &store{
		db: db, server: server, logger: cmp.Or(opts.Logger, slog.Default()),
		own: &ownTable{token: token, pid: max(os.Getpid()&math.MaxInt32, 1)},
	}
	if opts.Friendica {
		s.friendica = &friendicaTable{token: token}
	}
	s.pool = sqldb.NewPool(db, &mysqlcheck.Sessions, s.logger)
	s.runner = server.Runner(s.pool)
	s.runner.Pipelined, s.runner.Room = server.Pipelines, s.statementBytes()
	s.keyRunner, s.readRunner = s.runner, s.runner
	if !s.runner.Pipelined {
		s.keyRunner.Begin = []string{"START TRANSACTION"}
	}
	s.readRunner.Begin = beginUncommitted
	s.side = s.newSideTables()
	server.Warn(ctx, s.logger)
	s.poller = poll.New(s.logger, s.poll)
	s.sweeper = sqldb.StartSweeper(sweepDelay, s.logger, s.sweep)
	return s, nil
}

func (s *store) Features() driver.Features {
	return driver.Features{
		Watch: true, Move: true, Topics: true, Tx: true, CheckHealth: true, NoWait: true, DryRun: true,
		Records: true, Notes: true, Keys: true, Groups: true, PeekExact: true, CountArchive: true, Migrate: true,
		ParallelSends: true, ForeignNames: s.friendica != nil, LockTimeout: s.server.LockLimit, Logger: s.logger,
	}
}

// table returns the table that holds a queue.
func (s *store) table(queue string) (table, error) {
	if s.friendica == nil || limits.Portable(queue) {
		return s.own, nil
	}
	return s.friendica, friendica.CheckCommand(queue)
}

func (s *store) Close() error {
	s.poller.Close()
	s.sweeper.Stop()
	s.sweepOnClose()
	s.pool.Close()
	if s.ownsDB {
		return s.db.Close()
	}
	return nil
}
