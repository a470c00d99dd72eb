// Package mysqlcheck holds what the drivers on MySQL and MariaDB need to know of
// a server: its facts, the settings that break the contract, the account's
// privileges, and guards for statements. It links no SQL client.
package mysqlcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Server holds the facts about a server and a pool's sessions that shape a
// driver's statements.
type Server struct {
	// Version is as the server reports it.
	Version string
	// MariaDB is false for MySQL.
	MariaDB bool
	// Database is the sessions' default database.
	Database string
	// MaxPacket is max_allowed_packet. The server answers a longer statement by
	// closing the connection, so drivers check first.
	MaxPacket int
	// ReadCommitted says that this is the sessions' isolation level.
	ReadCommitted bool
	// RollsBackOnTimeout says that a lock wait timeout undoes the whole transaction.
	RollsBackOnTimeout bool
	// LockLimit is innodb_lock_wait_timeout, and at least a second.
	LockLimit time.Duration
	// Pipelines says that a transaction's statements may share a round trip.
	Pipelines bool
	// Cluster names the kind of cluster with several writable nodes that the
	// server belongs to, or is empty.
	Cluster string

	// Location tells whether a caller's transaction is on this database.
	Location *Location
	// IDs works out the IDs of inserted rows.
	IDs *IDs
}

// The values of Server.Cluster.
const (
	galera           = "Galera"
	groupReplication = "multi-primary Group Replication"
)

// Inspect learns about a pool's server. It refuses a server that cannot hold a
// queue, and with an ErrInvalid that names the remedy, a setting that would break
// the contract.
func Inspect(ctx context.Context, db sqldb.Querier) (Server, error) {
	s := Server{IDs: &IDs{}}
	// These come first, since no number can be read in a wide character set.
	first, err := selectText(ctx, db, "VERSION()", "DATABASE()", "@@character_set_results")
	if err != nil {
		return Server{}, fmt.Errorf("connect to MySQL: %w", err)
	}
	s.Version, s.Database, s.MariaDB = first[0], first[1], strings.Contains(first[0], "MariaDB")
	if err := checkSkipLocked(s.Version); err != nil {
		return Server{}, err
	}
	if s.Database == "" {
		return Server{}, fmt.Errorf("%w: the connection has no default database", driver.ErrInvalid)
	}
	if slices.Contains([]string{"ucs2", "utf16", "utf16le", "utf32"}, first[2]) {
		return Server{}, fmt.Errorf("%w: the sessions have character_set_results %s, in which the client cannot read numbers: add charset=utf8mb4 to the URL or DSN",
			driver.ErrInvalid, first[2])
	}
	if err := s.loadSettings(ctx, db); err != nil {
		return Server{}, fmt.Errorf("read the server's settings: %w", err)
	}
	if err := s.checkSettings(ctx, db); err != nil {
		return Server{}, err
	}
	return s, nil
}

func (s *Server) loadSettings(ctx context.Context, db sqldb.Querier) (err error) {
	var lockSeconds int64
	err = db.QueryRowContext(ctx, `
		SELECT @@max_allowed_packet, @@innodb_rollback_on_timeout + 0, @@`+s.transactionVariable("isolation")+` = 'READ-COMMITTED',
			@@innodb_lock_wait_timeout
		LIMIT 1`).Scan(&s.MaxPacket, &s.RollsBackOnTimeout, &s.ReadCommitted, &lockSeconds)
	if err != nil {
		return err
	}
	s.LockLimit = time.Duration(max(1, lockSeconds)) * time.Second
	if s.Cluster, err = s.findCluster(ctx, db); err != nil {
		return err
	}
	// Galera rolls a transaction back at any time if it conflicts with another node's.
	// Between two statements of one round trip it reports no error, and a COMMIT
	// that follows succeeds with nothing to commit.
	if s.Cluster != galera {
		_, err := db.ExecContext(ctx, "DO 1; DO 1")
		s.Pipelines = err == nil
	}
	s.Location, err = locate(ctx, db, *s)
	return err
}

// transactionVariable returns the server's name for transaction_isolation or transaction_read_only.
func (s Server) transactionVariable(suffix string) string {
	if s.MariaDB {
		return "tx_" + suffix
	}
	return "transaction_" + suffix
}

func (s Server) findCluster(ctx context.Context, db sqldb.Querier) (string, error) {
	// Percona's build of MySQL has Galera too, and has wsrep_on without a provider.
	provider, err := optionalVariable(ctx, db, "wsrep_provider")
	if err != nil {
		return "", err
	}
	if provider != "" && !strings.EqualFold(provider, "none") {
		if on, err := optionalVariable(ctx, db, "wsrep_on"); err != nil || isOn(on) {
			return galera, err
		}
	}
	if s.MariaDB {
		return "", nil
	}
	single, err := optionalVariable(ctx, db, "group_replication_single_primary_mode")
	if single != "" && !isOn(single) {
		return groupReplication, nil
	}
	return "", err
}

func checkSkipLocked(version string) error {
	name, first := "MySQL", []int{8, 0, 1}
	if strings.Contains(version, "MariaDB") {
		// Proxies pass on the prefix that MariaDB shows to old replicas.
		name, first, version = "MariaDB", []int{10, 6, 0}, strings.TrimPrefix(version, "5.5.5-")
	}
	got := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &got[0], &got[1], &got[2]); err != nil || slices.Compare(got, first) < 0 {
		return fmt.Errorf("%w: the server is %s %.60q, which has no SKIP LOCKED: oneq needs MySQL 8.0.1 or MariaDB 10.6, or later",
			errors.ErrUnsupported, name, version)
	}
	return nil
}

// Room is how many bytes of values fit in a packet beside a statement's text.
func (s Server) Room() int {
	return s.MaxPacket - 2048
}

// Fits returns an ErrTooLarge that names max_allowed_packet if a message that
// takes this many bytes is over Room.
func (s Server) Fits(size int) error {
	if size > s.Room() {
		return fmt.Errorf("%w: a message of %d bytes does not fit a max_allowed_packet of %d", driver.ErrTooLarge, size, s.MaxPacket)
	}
	return nil
}
