// Package jeus stores queues and topics in the five tables of JEUS MQ's JDBC
// store, through database/sql, on SQLite, Postgres or MySQL. A published body is
// stored once, however many subscriptions select it.
//
// The layout is JEUS's and the contents are not: the driver cannot exchange
// messages with a JEUS broker, and refuses a broker's tables.
//
// This package links no SQL client, and works on the caller's pool. To open a
// URL, import the subpackage sqlite, postgres or mysql.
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

type store struct {
	driver.Base
	*dialect.Dialect
	kind   Dialect
	db     *sql.DB
	pool   *sqldb.Pool
	prefix string
	logger *slog.Logger
	// markers fills in the braces of a statement.
	markers *strings.Replacer
	// begin opens a transaction of the driver's own.
	begin []string
	// pipelined says that the pool takes begin and a first statement in one round trip.
	pipelined bool
	// maxPacket is the longest statement that the server takes.
	maxPacket int
	// lockTimeout is the server's limit on a wait for a lock, or zero.
	lockTimeout time.Duration

	// Of these three, only the dialect's own is set.
	mysql    mysqlcheck.Server
	postgres postgresState
	sqlite   sqliteState

	writers writerQueue
	cursors scanCursors
	// topics holds each topic's subscriptions as last read: string to *topic.
	topics sync.Map

	// repairs holds the statements that the tables needed when they were opened.
	repairs string

	poller  *poll.Poller
	sweeper *sqldb.Sweeper
	// lastSettleInTx is when a caller's transaction last left rows to sweep, in
	// Unix seconds.
	lastSettleInTx atomic.Int64
}

func (s *store) Features() driver.Features {
	return driver.Features{
		Move: true, Topics: true, Tx: true, Watch: true, CheckHealth: true, NoWait: true, DryRun: true,
		LockTimeout: s.lockTimeout, Logger: s.logger,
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
