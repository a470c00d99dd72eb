package jeus

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"math"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/drivers/jeus/internal/prefix"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/poll"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

var dialects = map[Dialect]*dialect.Dialect{SQLite: dialect.SQLite, Postgres: dialect.Postgres, MySQL: dialect.MySQL}

// connWatchers says how to detect a stalled connection, for each dialect that has a
// server.
var connWatchers = map[Dialect]*connwatch.Server{Postgres: &pgcheck.Sessions, MySQL: &mysqlcheck.Sessions}

// New returns a driver on the caller's pool, and creates the tables if they are
// missing. A SQLite database must be a file, which New puts in WAL mode. New changes no
// setting of any connection. Closing the driver leaves the pool open.
func New(ctx context.Context, db *sql.DB, opts Options) (_ driver.Driver, err error) {
	if dialects[opts.Dialect] == nil {
		return nil, fmt.Errorf("%w: Options.Dialect must be jeus.SQLite, jeus.Postgres or jeus.MySQL", driver.ErrInvalid)
	}
	if err := prefix.Check(opts.Prefix); err != nil {
		return nil, err
	}
	if db == nil {
		return nil, fmt.Errorf("%w: the *sql.DB is nil", driver.ErrInvalid)
	}
	s := &store{
		Dialect: dialects[opts.Dialect], kind: opts.Dialect, db: db, prefix: cmp.Or(opts.Prefix, prefix.Default),
		logger: cmp.Or(opts.Logger, slog.Default()), writers: newWriterQueue(),
	}
	s.pool = sqldb.NewPool(db, connWatchers[opts.Dialect], s.logger)
	defer func() {
		if err != nil {
			s.pool.Close()
		}
	}()
	s.markers = s.newMarkers()
	s.defaultBegin, s.maxPacket = []string{s.Begin}, math.MaxInt32
	steps := map[Dialect][]func(context.Context) error{
		SQLite:   {s.setUp, s.inspectSQLite, s.inspectTables},
		Postgres: {s.inspectPostgres, s.setUp, s.recordDatabase, s.inspectTables},
		MySQL:    {s.inspectMySQL, s.setUp, s.inspectTables},
	}
	for _, step := range steps[s.kind] {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	s.side = sidetable.New(s.sideConfig(), sideHost{s})
	s.poller = poll.New(s.logger, s.dueQueues)
	s.sweeper = sqldb.StartSweeper(sweepDelay, s.logger, s.sweepAll)
	// A process that crashed may have left rows to sweep.
	s.sweeper.Kick()
	return s, nil
}
