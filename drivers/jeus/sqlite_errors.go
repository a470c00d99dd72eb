package jeus

import (
	"errors"
	"fmt"
	"strings"
)

// SQLite's result codes. Only some clients show them, so where it can, the driver
// goes by SQLite's own texts, which all clients pass on.
const (
	sqliteBusy = 5
	// sqliteBusySnapshot says that the transaction's snapshot is too old to write
	// from, which no waiting cures.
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

// locked reports that another connection holds a lock, and that waiting helps.
func locked(err error) bool {
	if !mentions(err, "database is locked") {
		return false
	}
	code, _ := sqliteCode(err)
	return code != sqliteBusySnapshot
}

// sqliteFull reports that a write failed for lack of space, and took no effect.
func sqliteFull(err error) bool { return mentions(err, "database or disk is full") }

// walIndexFull reports that the -shm file cannot grow. A commit that fails so is
// in the WAL already, and recovery after a crash may find it.
func walIndexFull(err error) bool {
	code, _ := sqliteCode(err)
	return code == sqliteIOErrShmSize
}

// explainSQLite adds the causes and the remedy to errors of SQLite's that give neither.
func explainSQLite(err error) error {
	switch {
	case err == nil:
		return nil
	case mentions(err, "attempt to write a readonly database"):
		return fmt.Errorf("%w: remove query_only and mode=ro from the DSN, and let this user write the database's file, its -wal and -shm files and their directory", err)
	case walIndexFull(err):
		return fmt.Errorf("%w: the database's disk is probably full: free 1 MiB, or remove the .oneq-reserve file beside the database", err)
	}
	return err
}
