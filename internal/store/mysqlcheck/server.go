// Package mysqlcheck inspects a MySQL or MariaDB server for the drivers: its version and
// limits, the settings that would break the driver contract, and the account's privileges. It
// also builds guard expressions, with which a statement checks its own assumptions. It links
// no SQL client.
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

// Server holds the properties of a server, and of a pool's sessions, that a driver's
// statements depend on.
type Server struct {
	// Version is as the server reports it.
	Version string
	// MariaDB is false for MySQL.
	MariaDB bool
	// Database is the sessions' default database.
	Database string
	// MaxPacket is max_allowed_packet. The server closes the connection if it gets a longer
	// statement, so drivers check the size first.
	MaxPacket int
	// ReadCommitted says that the sessions' isolation level is READ COMMITTED.
	ReadCommitted bool
	// RollsBackOnTimeout says that a lock wait timeout undoes the whole transaction.
	RollsBackOnTimeout bool
	// LockLimit is innodb_lock_wait_timeout, or one second if that is less.
	LockLimit time.Duration
	// Pipelines says that several statements of a transaction may be sent in one round trip.
	Pipelines bool
	// Cluster names the kind of cluster with several writable nodes that the
	// server belongs to, or is empty.
	Cluster string

	// Location tells whether a caller's transaction is on this database.
	Location *Location
	// IDs computes the IDs of inserted rows.
	IDs *IDs
}

// The values of Server.Cluster.
const (
	galera           = "Galera"
	groupReplication = "multi-primary Group Replication"
)

// Inspect reads the properties of a pool's server. It returns an error if the server is too
// old for a queue, and an ErrInvalid that names the remedy if a setting would break the driver
// contract.
func Inspect(ctx context.Context, db sqldb.Querier) (Server, error) {
	s := Server{IDs: &IDs{}}
	// Read only text at first. If character_set_results is a wide character set, the client
	// cannot parse numbers.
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
	// Never pipeline on Galera, which may roll back a transaction at any time if it conflicts
	// with a transaction on another node. If that happens between two statements of one round
	// trip, Galera reports no error, and the COMMIT that follows succeeds with nothing to
	// commit.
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
	// Percona's build of MySQL includes Galera too, and has wsrep_on set even without a
	// provider, so check the provider first.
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
		// MariaDB puts "5.5.5-" before its version for the sake of old replicas, and some
		// proxies report that form.
		name, first, version = "MariaDB", []int{10, 6, 0}, strings.TrimPrefix(version, "5.5.5-")
	}
	got := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &got[0], &got[1], &got[2]); err != nil || slices.Compare(got, first) < 0 {
		return fmt.Errorf("%w: the server is %s %.60q, which has no SKIP LOCKED: oneq needs MySQL 8.0.1 or MariaDB 10.6, or later",
			errors.ErrUnsupported, name, version)
	}
	return nil
}

// Room returns how many bytes of values fit in one packet, after allowing for the rest of the
// statement.
func (s Server) Room() int {
	return s.MaxPacket - 2048
}

// Fits returns an ErrTooLarge that names max_allowed_packet if size, a message's size in
// bytes, exceeds [Server.Room].
func (s Server) Fits(size int) error {
	if size > s.Room() {
		return fmt.Errorf("%w: a message of %d bytes does not fit a max_allowed_packet of %d", driver.ErrTooLarge, size, s.MaxPacket)
	}
	return nil
}
