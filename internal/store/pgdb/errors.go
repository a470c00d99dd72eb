package pgdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// Missing reports whether a table or its schema does not exist.
func Missing(err error) bool {
	code := pgcheck.Code(err)
	return code == pgcheck.UndefinedTable || code == pgcheck.UndefinedSchema
}

// Conflict reports whether the server rolled a transaction back in favour of
// another, so that running it again is safe and likely to work.
func Conflict(err error) bool {
	code := pgcheck.Code(err)
	return code == pgcheck.DeadlockDetected || code == pgcheck.SerializationFailure
}

// TimedOut reports whether the server ended a statement for statement_timeout, or a
// transaction for transaction_timeout. It is also true for a cancelled statement, which
// has the same code as a statement timeout.
func TimedOut(err error) bool {
	code := pgcheck.Code(err)
	return code == pgcheck.QueryCanceled || code == pgcheck.TransactionTimeout
}

// RefusedData reports whether the server rejected the values in a statement: a data
// exception, a constraint violation, or an exception that a trigger raised.
func RefusedData(err error) bool {
	code := pgcheck.Code(err)
	return strings.HasPrefix(code, pgcheck.DataClass) || strings.HasPrefix(code, pgcheck.IntegrityClass) || code == pgcheck.RaiseException
}

// NothingStored reports whether the statement or commit that failed with err certainly had
// no effect: it was never sent, or the server rejected it.
func NothingStored(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// These errors leave the outcome unknown. A FATAL error can follow the commit. A
		// pooler uses class 08 to report that it lost the server. 40003 means "statement
		// completion unknown". A cancellation that arrives during a commit can be raised after
		// the commit.
		return pgErr.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(pgErr.Code, pgcheck.ConnectionClass) &&
			pgErr.Code != pgcheck.CompletionUnknown && pgErr.Code != pgcheck.QueryCanceled
	}
	return pgconn.SafeToRetry(err) && !errors.Is(err, pgconn.ErrConnClosed)
}

// Disconnected reports whether an established connection broke, as all do when
// the server restarts.
func Disconnected(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok || ended(err) {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	code := pgcheck.Code(err)
	return network || strings.HasPrefix(code, pgcheck.ShutdownClass) || strings.HasPrefix(code, pgcheck.ConnectionClass) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}

func ended(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// Explain prefixes err with its cause in plain words, if an operator can fix that cause.
// It returns any other error, and nil, unchanged.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	if cause := cause(err); cause != "" {
		return fmt.Errorf("%s: %w", cause, err)
	}
	return err
}

func cause(err error) string {
	code := pgcheck.Code(err)
	switch code {
	case pgcheck.InvalidPassword:
		return "wrong PostgreSQL user or password"
	case pgcheck.InvalidAuthorization:
		return "PostgreSQL refused the login"
	case pgcheck.UndefinedDatabase:
		return "no such PostgreSQL database"
	case pgcheck.InsufficientPrivilege:
		return "the PostgreSQL role lacks a privilege"
	case pgcheck.ReadOnlyTransaction:
		if errors.Is(err, pgcheck.ErrReadOnly) {
			return ""
		}
		return "the PostgreSQL server is read-only, as a standby is, or default_transaction_read_only is on"
	case pgcheck.DiskFull:
		return "the PostgreSQL server's disk is full"
	case pgcheck.TooManyConnections:
		return "the PostgreSQL server has too many connections"
	case pgcheck.CannotConnectNow:
		return "the PostgreSQL server is starting or stopping"
	}
	if Disconnected(err) {
		return "lost the connection to PostgreSQL"
	}
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting || code != "" {
		return ""
	}
	// pgx has no error value for a host that target_session_attrs turned down.
	if strings.Contains(err.Error(), "read only connection") {
		return "every PostgreSQL host that answers is read-only, as a standby is"
	}
	return "cannot reach the PostgreSQL server"
}
