package jeus

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// unlimitedPages is the default max_page_count before SQLite 3.45. Later
// defaults are higher.
const unlimitedPages = 1<<30 - 1

// sqliteSettings are the pool's settings that affect the driver contract. No other
// setting changes the results of the driver's statements.
type sqliteSettings struct {
	synchronous, autocheckpoint, maxPageCount  int64
	lockingMode                                string
	queryOnly, readUncommitted, reverseSelects bool
	// oneConnection says that the pool never has a second connection.
	oneConnection bool
	// leavesWAL says that each new connection tries to set another journal_mode.
	leavesWAL bool
	// dirtyReads says that connections see each other's uncommitted rows.
	dirtyReads bool
}

// readSQLiteSettings reads the settings of one connection, and assumes that the rest of
// the pool has the same.
func (s *store) readSQLiteSettings(ctx context.Context) (set sqliteSettings, err error) {
	set.oneConnection = s.db.Stats().MaxOpenConnections == 1
	err = s.readOnly(ctx, nil, func(s *session) error {
		err := errors.Join(
			pragma(ctx, s.conn, "synchronous", &set.synchronous),
			pragma(ctx, s.conn, "wal_autocheckpoint", &set.autocheckpoint),
			pragma(ctx, s.conn, "max_page_count", &set.maxPageCount),
			pragma(ctx, s.conn, "locking_mode", &set.lockingMode),
			pragma(ctx, s.conn, "reverse_unordered_selects", &set.reverseSelects),
			pragma(ctx, s.conn, "query_only", &set.queryOnly),
			pragma(ctx, s.conn, "read_uncommitted", &set.readUncommitted))
		if err != nil || set.lockingMode == "exclusive" {
			return err
		}
		if set.leavesWAL, err = s.secondConnectionFails(ctx); err != nil || set.leavesWAL || set.queryOnly || !set.readUncommitted {
			return err
		}
		set.dirtyReads, err = s.showsUncommittedRows(ctx)
		return err
	})
	return set, err
}

// secondConnectionFails detects a journal_mode other than WAL in the pool's DSN. A
// database can leave WAL mode only when it has a single connection, so with such a DSN
// a second connection fails to open.
func (s *session) secondConnectionFails(ctx context.Context) (bool, error) {
	_, err := s.onSpareConn(ctx, func(*session) error { return nil })
	if sqliteerr.PlainBusy(err) {
		return true, nil
	}
	return false, err
}

// showsUncommittedRows tests for dirty reads: it inserts a row, looks for the row on
// another connection, and rolls back. A test is needed because read_uncommitted takes
// effect only with a shared cache, which no PRAGMA reveals.
func (s *session) showsUncommittedRows(ctx context.Context) (seen bool, err error) {
	if _, err := s.exec(ctx, stmt(`BEGIN IMMEDIATE`)); err != nil {
		return false, err
	}
	defer func() {
		_, undoErr := s.exec(context.WithoutCancel(ctx), stmt(`ROLLBACK`))
		err = errors.Join(err, undoErr)
	}()
	_, err = s.exec(ctx, stmt(`
		INSERT INTO {dsub} (ds_id, ds_client_id, ds_name, ds_selector, ds_valid, ds_lvid, dt_id, dt_lvid, ds_total)
		VALUES (-1, '', '', '', FALSE, 0, 0, 0, 0)`))
	if err != nil {
		return false, err
	}
	_, err = s.onSpareConn(ctx, func(s *session) error {
		_, err := s.queryOne(ctx, stmt(`SELECT EXISTS (SELECT 1 FROM {dsub} WHERE ds_id = -1)`), &seen)
		return err
	})
	return seen, err
}

// fatalFindings returns the settings that would break the driver contract.
func (set sqliteSettings) fatalFindings() (found []doctor.Finding) {
	add := func(detail, remedy string) {
		found = append(found, doctor.Finding{Severity: doctor.Problem, Area: doctor.Settings, Detail: detail, Remedy: remedy})
	}
	if set.lockingMode == "exclusive" && !set.oneConnection {
		add("SQLite's locking_mode is EXCLUSIVE, so the pool's connections would wait for each other for ever",
			"remove locking_mode from the pool's DSN, or call SetMaxOpenConns(1)")
	}
	if set.dirtyReads {
		add("SQLite's read_uncommitted is on with a shared cache, so calls would see messages that are not committed",
			"remove read_uncommitted and cache=shared from the pool's DSN")
	}
	return found
}

func (set sqliteSettings) validate() error {
	var errs []error
	for _, f := range set.fatalFindings() {
		errs = append(errs, fmt.Errorf("%w: %s: %s", driver.ErrInvalid, f.Detail, f.Remedy))
	}
	return errors.Join(errs...)
}

// riskFindings returns the settings that are risky but allowed, since the user may have
// chosen them on purpose.
func (set sqliteSettings) riskFindings() (found []doctor.Finding) {
	add := func(severity doctor.Severity, detail, remedy string) {
		found = append(found, doctor.Finding{Severity: severity, Area: doctor.Settings, Detail: detail, Remedy: remedy})
	}
	const syncFully = "add _pragma=synchronous(FULL) to the pool's DSN"
	switch set.synchronous {
	case 0:
		add(doctor.Warning, "SQLite's synchronous is OFF, so a power cut can lose accepted messages and corrupt the database", syncFully)
	case 1:
		add(doctor.Warning, "SQLite's synchronous is NORMAL, so a power cut can lose the latest accepted messages", syncFully)
	}
	if set.leavesWAL {
		add(doctor.Warning, "new connections of the pool set a journal_mode other than WAL, so they fail while the database is in use, and otherwise take it out of WAL mode",
			"remove journal_mode from the pool's DSN, or set it to WAL")
	}
	if set.autocheckpoint <= 0 {
		add(doctor.Warning, "SQLite's wal_autocheckpoint is 0, so the -wal file grows until something runs a checkpoint",
			"remove wal_autocheckpoint from the pool's DSN, or run PRAGMA wal_checkpoint regularly")
	}
	if set.lockingMode == "exclusive" && set.oneConnection {
		add(doctor.Warning, "SQLite's locking_mode is EXCLUSIVE, so other processes wait until this pool is closed", "remove locking_mode from the pool's DSN")
	}
	if set.queryOnly {
		add(doctor.Problem, "SQLite's query_only is on, so only calls that change nothing work", "remove query_only from the pool's DSN")
	}
	return found
}
