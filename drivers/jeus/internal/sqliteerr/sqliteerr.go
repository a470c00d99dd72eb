// Package sqliteerr classifies SQLite's errors without linking a SQLite client.
// Only some clients expose the result code, so where possible it matches SQLite's
// own error texts, which all clients pass on.
package sqliteerr

import (
	"errors"
	"fmt"
	"strings"
)

// SQLite's result codes.
const (
	sqliteBusy = 5
	// sqliteBusySnapshot says that another connection has committed since this
	// transaction's snapshot, so the transaction can never write. Waiting does not help.
	sqliteBusySnapshot = 517
	// sqliteIOErrShmSize says that the -shm file cannot grow.
	sqliteIOErrShmSize = 4874
)

func sqliteCode(err error) (code int, ok bool) {
	var coded interface{ Code() int }
	if !errors.As(err, &coded) {
		return 0, false
	}
	return coded.Code(), true
}

func mentions(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

// Locked reports that another connection holds a lock, and that waiting helps.
func Locked(err error) bool {
	if !mentions(err, "database is locked") {
		return false
	}
	code, _ := sqliteCode(err)
	return code != sqliteBusySnapshot
}

// PlainBusy reports whether err is SQLITE_BUSY itself. Its extended codes are for
// temporary states, such as recovery after a crash.
func PlainBusy(err error) bool {
	code, ok := sqliteCode(err)
	return ok && code == sqliteBusy
}

// ConstraintFailed reports whether a constraint rejected a row.
func ConstraintFailed(err error) bool { return mentions(err, "constraint failed") }

// NoTable reports whether a table is missing.
func NoTable(err error) bool { return mentions(err, "no such table") }

// NoColumn reports whether a column is missing.
func NoColumn(err error) bool { return mentions(err, "no such column") }

// NoIndex reports whether an index that a statement names is missing.
func NoIndex(err error) bool { return mentions(err, "no such index") }

// Full reports that a write failed for lack of space, and took no effect.
func Full(err error) bool { return mentions(err, "database or disk is full") }

// WALIndexFull reports that the -shm file cannot grow. A commit that fails this way is
// already in the WAL, so crash recovery may still apply it.
func WALIndexFull(err error) bool {
	code, _ := sqliteCode(err)
	return code == sqliteIOErrShmSize
}

// Explain adds the likely cause and a remedy to SQLite errors that are hard to act on.
func Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case mentions(err, "attempt to write a readonly database"):
		return fmt.Errorf("%w: remove query_only and mode=ro from the DSN, and let this user write the database's file, its -wal and -shm files and their directory", err)
	case mentions(err, "database disk image is malformed"):
		return fmt.Errorf("%w: the file is damaged or incomplete: restore it from a backup, or try the command .recover of sqlite3", err)
	case WALIndexFull(err):
		return fmt.Errorf("%w: the database's disk is probably full: free 1 MiB, or remove the .oneq-reserve file beside the database", err)
	}
	return err
}
