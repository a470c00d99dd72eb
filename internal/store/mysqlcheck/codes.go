package mysqlcheck

import (
	"fmt"
	"slices"
)

// The servers' error numbers.
const (
	errDatabaseDenied   = 1044
	errTableDenied      = 1142
	errColumnDenied     = 1143
	errUnknownVariable  = 1193
	errLockWaitTimeout  = 1205
	errReadOnlyServer   = 1290
	errOutOfRange       = 1690
	errReadOnlyTx       = 1792
	errReadOnlyMode     = 1836
	errStatementTimeout = 1969
	errExecutionTimeout = 3024
	errLockNoWait       = 3572
)

// HasCode reports whether err wraps the server's answer with one of the numbers.
// The client's error type is out of reach, so it reads the start of each wrapped
// error's text, where no user's text can stand.
func HasCode(err error, numbers ...int) bool {
	return hasCode(err, func(number int) bool { return slices.Contains(numbers, number) })
}

func hasCode(err error, wanted func(number int) bool) bool {
	switch e := err.(type) { //nolint:errorlint // This is the walk of the chain.
	case nil:
		return false
	case interface{ Unwrap() error }:
		return hasCode(e.Unwrap(), wanted)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(e.Unwrap(), func(err error) bool { return hasCode(err, wanted) })
	}
	var number int
	_, scanErr := fmt.Sscanf(err.Error(), "Error %d", &number)
	return scanErr == nil && wanted(number)
}

// TimedOut reports whether max_statement_time or max_execution_time ended a statement.
func TimedOut(err error) bool { return HasCode(err, errStatementTimeout, errExecutionTimeout) }

// Locked reports whether a statement gave up on a lock, at once or after a wait.
func Locked(err error) bool { return HasCode(err, errLockWaitTimeout, errLockNoWait) }

// Denied reports whether the account lacks a privilege on a table or its database.
func Denied(err error) bool { return HasCode(err, errDatabaseDenied, errTableDenied, errColumnDenied) }

// GuardFailed reports whether a [Guard] may have failed the statement.
func GuardFailed(err error) bool { return HasCode(err, errOutOfRange) }
