// Package mysqlerr names the error numbers of MySQL and MariaDB, and finds them
// in errors. It links no SQL client.
//
// Match an error with [Is] or with one of the predicates, such as [Conflict]. The
// jeus driver uses the same predicates for its MySQL dialect, and [Is] for the
// other numbers. They all return false for nil and for another database's errors.
package mysqlerr

import (
	"regexp"
	"slices"
	"strconv"
)

// Number is the number that the server gives to an error.
type Number uint16

// The error numbers that the drivers look for.
const (
	RecordChanged       Number = 1020 // innodb_snapshot_isolation found a newer version of a row.
	DatabaseDenied      Number = 1044
	NoDatabase          Number = 1046
	NullValue           Number = 1048
	NoColumn            Number = 1054
	DuplicateKey        Number = 1062
	Syntax              Number = 1064
	TableFull           Number = 1114
	NoAccount           Number = 1133
	TableDenied         Number = 1142
	ColumnDenied        Number = 1143
	GrantNameTooLong    Number = 1145
	NoTable             Number = 1146
	PacketTooLarge      Number = 1153
	NoIndex             Number = 1176
	UnknownVariable     Number = 1193
	LockWaitTimeout     Number = 1205 // MariaDB also reports a failed NOWAIT with this number.
	LockTableFull       Number = 1206
	Deadlock            Number = 1213
	GlobalVariable      Number = 1229
	VariableValue       Number = 1231
	VariableType        Number = 1232
	ReadOnlyVariable    Number = 1238
	ReadOnlyServer      Number = 1290
	NoDefault           Number = 1364
	GrantCreatesAccount Number = 1410 // MySQL refused a GRANT to an account that does not exist.
	TableChanged        Number = 1412
	RowIsReferenced     Number = 1451 // A foreign key refused a DELETE or UPDATE.
	NoReferencedRow     Number = 1452 // A foreign key refused an INSERT or UPDATE.
	AccountTooLong      Number = 1470
	Signal              Number = 1644 // A trigger ran SIGNAL.
	OutOfRange          Number = 1690
	ReadOnlyTx          Number = 1792
	ReadOnlyMode        Number = 1836
	InvalidRole         Number = 1959
	StatementTimeout    Number = 1969 // MariaDB's max_statement_time.
	ExecutionTimeout    Number = 3024 // MySQL's max_execution_time.
	LockNoWait          Number = 3572
	CheckMySQL          Number = 3819 // A CHECK constraint failed on MySQL.
	CheckMariaDB        Number = 4025 // A CHECK constraint failed on MariaDB.
)

// Is reports whether err wraps a server error that has one of the numbers.
func Is(err error, numbers ...Number) bool {
	return matches(err, func(n Number) bool { return slices.Contains(numbers, n) })
}

// FromServer reports whether err wraps any error that the server sent.
func FromServer(err error) bool { return matches(err, func(Number) bool { return true }) }

// matches parses the text of errors, because importing go-sql-driver's error type
// would link that client. It reads only the first number in each innermost error, so
// a user's text that the server's message quotes cannot be mistaken for one.
func matches(err error, wanted func(Number) bool) bool {
	switch e := err.(type) { //nolint:errorlint // This function walks the chain itself.
	case nil:
		return false
	case interface{ Unwrap() error }:
		return matches(e.Unwrap(), wanted)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), func(err error) bool { return matches(err, wanted) })
	}
	match := numberPattern.FindStringSubmatch(err.Error())
	if match == nil {
		return false
	}
	n, err := strconv.Atoi(match[1])
	return err == nil && wanted(Number(n))
}

// numberPattern allows a prefix, which a wrapper around the client may have added with %v.
var numberPattern = regexp.MustCompile(`(?:^|: )Error (\d{4})\b`)

// Conflict reports whether a transaction lost a conflict with another, and may be retried.
func Conflict(err error) bool { return Is(err, Deadlock, RecordChanged, TableChanged) }

// Refused reports whether a server's error proves that its statement had no effect. Not every
// error does: a server that is shutting down, or a session that is killed, may report one after
// it has committed.
func Refused(err error) bool {
	return Conflict(err) || Denied(err) || ReadOnly(err) ||
		Is(err, LockWaitTimeout, LockTableFull, DuplicateKey, NullValue, TableFull, NoTable, PacketTooLarge, OutOfRange)
}

// RolledBack reports whether the server rolled back the whole transaction, and not
// just the statement. A LockWaitTimeout does too if innodb_rollback_on_timeout is
// on, which the caller must check.
func RolledBack(err error) bool { return Is(err, Deadlock, RecordChanged, LockTableFull) }

// TimedOut reports whether max_statement_time or max_execution_time ended a statement.
func TimedOut(err error) bool { return Is(err, StatementTimeout, ExecutionTimeout) }

// Locked reports whether a statement failed to get a lock, at once or after a wait.
func Locked(err error) bool { return Is(err, LockWaitTimeout, LockNoWait) }

// Denied reports whether the account lacks a privilege on a table or its database.
func Denied(err error) bool { return Is(err, DatabaseDenied, TableDenied, ColumnDenied) }

// ReadOnly reports whether a write failed because the server or the session is read-only.
func ReadOnly(err error) bool { return Is(err, ReadOnlyServer, ReadOnlyTx, ReadOnlyMode) }
