package jeus

import (
	"errors"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// The predicates in this file serve every dialect, since one database's error
// never matches another's codes. They all return false for nil.

// hasSQLState reports whether err is a PostgreSQL error with one of the codes.
func hasSQLState(err error, codes ...string) bool {
	return err != nil && slices.Contains(codes, pgcheck.Code(err))
}

func isNoTable(err error) bool {
	return hasSQLState(err, pgcheck.UndefinedTable) || mysqlerr.Is(err, mysqlerr.NoTable) || sqliteerr.NoTable(err)
}

func isNoColumn(err error) bool {
	return hasSQLState(err, pgcheck.UndefinedColumn) || mysqlerr.Is(err, mysqlerr.NoColumn) || sqliteerr.NoColumn(err)
}

// isConflict reports whether a transaction lost a deadlock or a serialization
// conflict, and may be retried.
func isConflict(err error) bool {
	return hasSQLState(err, pgcheck.SerializationFailure, pgcheck.DeadlockDetected) || mysqlerr.Conflict(err)
}

// isRefused reports whether err proves that the round trip of a COMMIT committed nothing. On
// MySQL that round trip may have writes before the COMMIT.
func isRefused(err error) bool { return isConflict(err) || mysqlerr.Refused(err) }

// isLockTimeout reports whether a wait for a lock timed out.
func isLockTimeout(err error) bool {
	return hasSQLState(err, pgcheck.LockNotAvailable) || mysqlerr.Is(err, mysqlerr.LockWaitTimeout)
}

// isStatementTimeout reports whether the server cancelled a statement for taking
// too long. The statement may or may not have been waiting for a lock.
func isStatementTimeout(err error) bool {
	return hasSQLState(err, pgcheck.QueryCanceled) || mysqlerr.TimedOut(err)
}

// isDenied reports whether the user lacks a privilege.
func isDenied(err error) bool {
	return hasSQLState(err, pgcheck.InsufficientPrivilege) || mysqlerr.Denied(err)
}

// isRowRejected reports whether a server's constraint or trigger rejected a row.
func isRowRejected(err error) bool {
	return hasSQLState(err, pgcheck.IntegrityViolation, pgcheck.RestrictViolation, pgcheck.ForeignKeyViolation,
		pgcheck.CheckViolation, pgcheck.ExclusionViolation, pgcheck.RaiseException, pgcheck.AssertFailure) ||
		mysqlerr.Is(err, mysqlerr.RowIsReferenced, mysqlerr.NoReferencedRow, mysqlerr.Signal, mysqlerr.CheckMySQL, mysqlerr.CheckMariaDB)
}

// isSchemaDamage reports whether err points to damaged tables: a duplicate key, an
// ID column that generates no ID, or a missing index or table.
func isSchemaDamage(err error) bool {
	return hasSQLState(err, pgcheck.NotNullViolation, pgcheck.UniqueViolation) ||
		mysqlerr.Is(err, mysqlerr.DuplicateKey, mysqlerr.NoIndex, mysqlerr.NoDefault) || sqliteerr.NoIndex(err) || isNoTable(err)
}

// explain wraps an error with driver.ErrInvalid or with a remedy for the user, where
// one applies.
func (s *store) explain(err error) error {
	// Tables that are not oneq's need no repair.
	if err == nil || errors.Is(err, driver.ErrFormat) {
		return err
	}
	switch {
	case s.repairs == "" && hasSQLState(err, pgcheck.NotNullViolation), isRowRejected(err), s.kind == SQLite && sqliteerr.ConstraintFailed(err):
		// A single message may be the cause. On ErrInvalid, the core retries each call of
		// the batch separately.
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	case isDenied(err):
		return fmt.Errorf("%w: oneq doctor prints the GRANT that is missing", err)
	case isSchemaDamage(err):
		if s.repairs != "" {
			return fmt.Errorf("%w: to repair the tables, run: %s", err, s.repairs)
		}
		return fmt.Errorf("%w: if the tables were restored or altered, oneq doctor prints the statements that repair them", err)
	case hasSQLState(err, pgcheck.ReadOnlyTransaction):
		return fmt.Errorf("%w: the server is a standby, or default_transaction_read_only is on", err)
	}
	return err
}
