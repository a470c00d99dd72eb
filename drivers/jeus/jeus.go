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
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/sqldb"
)

// Options configure the driver.
type Options struct {
	// Dialect is the kind of database. It is required.
	Dialect Dialect
	// Prefix starts the name of each table, and is "oneq" by default. It is 1 to
	// 40 of a-z, 0-9 and _, and starts with a letter. Stores with different
	// prefixes share nothing. In a URL it is the option prefix.
	Prefix string
}

var prefixPattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

// Validate returns an ErrInvalid if New would refuse the options.
func (o Options) Validate() error {
	if dialects[o.Dialect] == nil {
		return fmt.Errorf("%w: Options.Dialect must be jeus.SQLite, jeus.Postgres or jeus.MySQL", driver.ErrInvalid)
	}
	if o.Prefix != "" && !prefixPattern.MatchString(o.Prefix) {
		return fmt.Errorf("%w: the table prefix must be 1 to 40 of a-z, 0-9 and _, and start with a letter", driver.ErrInvalid)
	}
	return nil
}

type store struct {
	driver.Base
	*dialect
	db     *sql.DB
	prefix string
	// markers fills in the braces of a statement.
	markers *strings.Replacer
	// begin opens a transaction of the driver's own.
	begin []string
	// maxPacket is the longest statement that the server takes.
	maxPacket int

	writers writerLine
	// bookmarks holds the queues whose last Read found a message: string to bookmark.
	bookmarks sync.Map
	// topics holds each topic's subscriptions as last read: string to *topic.
	topics sync.Map

	sweeper *sqldb.Sweeper
	// settledInTx is when a caller's transaction last left rows to sweep, in
	// Unix seconds.
	settledInTx atomic.Int64
}

// New returns a driver on the caller's pool, and creates the tables if they are
// missing. It puts a SQLite file in WAL mode, and changes no setting of any
// connection. Closing the driver leaves the pool open.
func New(ctx context.Context, db *sql.DB, options Options) (driver.Driver, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if db == nil {
		return nil, fmt.Errorf("%w: the *sql.DB is nil", driver.ErrInvalid)
	}
	s := &store{dialect: dialects[options.Dialect], db: db, prefix: options.Prefix, writers: newWriterLine()}
	if s.prefix == "" {
		s.prefix = "oneq"
	}
	s.markers = s.markersFor(s.prefix)
	if err := s.inspectServer(ctx); err != nil {
		return nil, err
	}
	if err := s.setUp(ctx); err != nil {
		return nil, err
	}
	s.sweeper = sqldb.StartSweeper(sweepDelay, s.sweepAll)
	// A process that died may have left rows behind.
	s.sweeper.Kick()
	return s, nil
}

func (s *store) Features() driver.Features {
	return driver.Features{Move: true, Topics: true, Tx: true}
}

func (s *store) Close() error {
	s.sweeper.Stop()
	s.sweepBeforeClose()
	return nil
}
