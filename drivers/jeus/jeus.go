// Package jeus stores queues and topics in the five tables of JEUS MQ's JDBC store,
// through database/sql, on SQLite, Postgres or MySQL. A published body is stored once,
// however many subscriptions select it.
//
// The tables have JEUS's layout, but their contents are oneq's own. So the driver
// cannot exchange messages with a JEUS broker, and refuses a broker's tables.
//
// This package links no SQL client, and works on the caller's pool. To open a URL,
// import the subpackage sqlite, postgres or mysql.
package jeus

import (
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/poll"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Options configure the driver.
type Options struct {
	// Dialect is the kind of database. It is required.
	Dialect Dialect
	// Prefix starts the name of each table, and is "oneq" by default. It is 1 to
	// 40 of a-z, 0-9 and _, and starts with a letter. Stores with different
	// prefixes share nothing. In a URL it is the option prefix.
	Prefix string
	// Logger gets the failures of background work, the reasons for which the driver
	// replaces its connections, and each damaged message that a Read or Peek leaves
	// out. The default is slog.Default().
	Logger *slog.Logger
}

// store implements driver.Driver. Comments in this package use these terms:
//   - A destination is a queue or a topic: a row of the table dest.
//   - A body is a message's content: a row of mesge, which several queues may share.
//   - A delivery is one message in one queue: a row of dmsg.
//   - A queue's version is a number on each of its deliveries. Purge and Drop end the
//     version by incrementing it, which hides all those deliveries at once.
//   - A sweep later deletes the hidden rows (see sweep.go).
type store struct {
	driver.Base
	*dialect.Dialect
	kind   Dialect
	db     *sql.DB
	pool   *sqldb.Pool
	prefix string
	logger *slog.Logger
	// markers expands the {markers} of a statement into the dialect's SQL.
	markers *strings.Replacer
	// defaultBegin holds the statements that start a transaction that the driver owns.
	defaultBegin []string
	// pipelined says that begin and the first statement can be sent in one round trip.
	pipelined bool
	// maxPacket is the size in bytes of the longest statement that the server accepts.
	maxPacket int
	// lockTimeout is the server's limit on a wait for a lock, or zero.
	lockTimeout time.Duration

	// Only the field for the store's own dialect is set.
	mysql    mysqlcheck.Server
	postgres postgresState
	sqlite   sqliteState

	writers writerQueue
	cursors scanCursors
	// topics caches each topic's subscriptions. It maps a name to a *topic.
	topics sync.Map

	// repairs holds the SQL that would repair the damage found in the tables when the
	// store was opened. It is empty if there was none.
	repairs string

	// side holds the records, keys and groups.
	side *sidetable.Tables

	poller  *poll.Poller
	sweeper *sqldb.Sweeper
	// lastSettleInTx is the Unix time, in seconds, of the last Delete or Archive in a
	// caller's transaction. Those calls leave rows for a sweep.
	lastSettleInTx atomic.Int64
	noteSweep      noteSweep
}

func (s *store) Features() driver.Features {
	return driver.Features{
		Move: true, Topics: true, Tx: true, Watch: true, CheckHealth: true, NoWait: true, DryRun: true,
		Records: true, Notes: true, Keys: true, Groups: true, PeekExact: true, CountArchive: true, Migrate: true,
		ParallelSends: s.kind != SQLite, LockTimeout: s.lockTimeout, Logger: s.logger,
	}
}

func (s *store) Close() error {
	s.poller.Close()
	s.sweeper.Stop()
	s.sweepBeforeClose()
	s.pool.Close()
	return nil
}

// Dialect is a kind of database.
type Dialect string

// The dialects.
const (
	// SQLite is version 3.42 or later.
	SQLite Dialect = "sqlite"
	// Postgres is version 15 or later.
	Postgres Dialect = "postgres"
	// MySQL is MySQL 8.0.1 or MariaDB 10.6, or later.
	MySQL Dialect = "mysql"
)
