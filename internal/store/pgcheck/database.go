package pgcheck

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/oneq-go/queue/driver"
)

// DatabaseSQL is a text expression that identifies the connection's database. It
// is cheap, needs no privilege, and depends on no setting or snapshot, so it can
// be a condition of a statement in the caller's transaction. The server's start
// time tells apart even two servers that were restored from one backup.
const DatabaseSQL = `(encode(timestamptz_send(pg_postmaster_start_time()), 'hex') || ' ' || current_database())`

// Database remembers the value of [DatabaseSQL] on a driver's own connections.
// The zero value knows none yet. It is safe for concurrent use.
type Database struct {
	known atomic.Pointer[string]
}

// Set records the value, as from [Server.Database].
func (d *Database) Set(value string) { d.known.Store(&value) }

// Get returns the value that was last seen.
func (d *Database) Get() string {
	if value := d.known.Load(); value != nil {
		return *value
	}
	return ""
}

// Check takes the value of [DatabaseSQL] in a caller's transaction, and fails with
// [driver.ErrInvalid] if that is on another database. The value also changes with
// a restart or a failover, so before it refuses, Check calls refresh to read it on
// one of the driver's own connections. If none is free, refresh may return "":
// then only the names of the databases are compared.
func (d *Database) Check(theirs string, refresh func() (string, error)) error {
	if theirs == d.Get() {
		return nil
	}
	ours, err := refresh()
	if err != nil {
		return err
	}
	if ours != "" {
		d.Set(ours)
	}
	_, theirName, _ := strings.Cut(theirs, " ")
	_, ourName, _ := strings.Cut(d.Get(), " ")
	const remedy = "begin it on the database that the client was opened on"
	switch {
	case theirName != ourName:
		return fmt.Errorf("%w: the transaction is on another database, %q and not %q: %s", driver.ErrInvalid, theirName, ourName, remedy)
	case ours != "" && theirs != ours:
		return fmt.Errorf("%w: the transaction is on another database, %q of a different server: %s", driver.ErrInvalid, theirName, remedy)
	}
	return nil
}
