package mysqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
)

// Server holds the facts about a server that shape a driver's statements.
type Server struct {
	MariaDB bool
	// MaxPacket is max_allowed_packet. The server answers a longer statement by
	// closing the connection, so drivers check first.
	MaxPacket int
}

// Check learns about a pool's server, and refuses one that cannot hold a queue.
func Check(ctx context.Context, db *sql.DB) (Server, error) {
	var (
		server     Server
		version    string
		autocommit bool
		completion string
		database   sql.NullString
	)
	err := db.QueryRowContext(ctx, `SELECT VERSION(), @@max_allowed_packet, @@autocommit + 0, @@completion_type, DATABASE()`).
		Scan(&version, &server.MaxPacket, &autocommit, &completion, &database)
	switch {
	case err != nil:
		return Server{}, fmt.Errorf("connect to MySQL: %w", err)
	case !database.Valid:
		return Server{}, fmt.Errorf("%w: the connection has no default database", driver.ErrInvalid)
	case !autocommit:
		return Server{}, fmt.Errorf("%w: the pool's sessions have autocommit off: add autocommit=1 to its DSN", driver.ErrInvalid)
	case completion == "CHAIN":
		// Each COMMIT would leave a transaction open, and a later statement in it uncommitted.
		return Server{}, fmt.Errorf("%w: the sessions have completion_type CHAIN: add completion_type=0 to the URL or DSN", driver.ErrInvalid)
	}
	server.MariaDB = strings.Contains(version, "MariaDB")
	return server, checkSkipLocked(version)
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

// Fits returns an ErrTooLarge that names max_allowed_packet if a message of
// this many bytes, headers included, cannot be sent as parameters of one statement.
func (s Server) Fits(size int) error {
	if size > s.Room() {
		return fmt.Errorf("%w: a message of %d bytes does not fit the server's max_allowed_packet of %d", driver.ErrTooLarge, size, s.MaxPacket)
	}
	return nil
}
