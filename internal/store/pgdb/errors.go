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

// The SQLSTATE codes that drivers act on.
const (
	UniqueViolation        = "23505"
	InvalidColumnReference = "42P10"
	NotInPrerequisiteState = "55000"
	ReadOnly               = "25006"
	InsufficientPrivilege  = "42501"
	UndefinedColumn        = "42703"
	ProgramLimitExceeded   = "54000"
	LockNotAvailable       = "55P03"
)

// The codes that this package's predicates stand for.
const (
	transactionTimeout   = "25P04"
	queryCanceled        = "57014"
	undefinedSchema      = "3F000"
	serializationFailure = "40001"
	deadlock             = "40P01"
	undefinedTable       = "42P01"
)

// Code returns the SQLSTATE of an error from the server, and otherwise "".
func Code(err error) string {
	// A caller's *sql.Tx may be lib/pq's, whose errors have this method too.
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// Missing reports whether a table or its schema does not exist.
func Missing(err error) bool {
	code := Code(err)
	return code == undefinedTable || code == undefinedSchema
}

// Conflict reports whether the server rolled a transaction back in favour of
// another, so that running it again is safe and likely to work.
func Conflict(err error) bool {
	code := Code(err)
	return code == deadlock || code == serializationFailure
}

// TimedOut reports whether the server ended a statement for statement_timeout, or
// a transaction for transaction_timeout. A cancellation has the same code as the first.
func TimedOut(err error) bool {
	code := Code(err)
	return code == queryCanceled || code == transactionTimeout
}

// RefusedData reports whether the server objected to the values in a statement:
// a data exception, a constraint, or an exception that a trigger raised.
func RefusedData(err error) bool {
	code := Code(err)
	return strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") || code == "P0001"
}

// NothingStored reports whether the statement or commit that failed with err
// certainly had no effect: it never left, or the server refused it.
func NothingStored(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A FATAL can follow the commit. Class 08 is how a pooler reports that it
		// lost the server, and 40003 says in so many words that nobody knows. A
		// cancellation (57014) that arrives during a commit can be raised after it.
		return pgErr.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(pgErr.Code, "08") &&
			pgErr.Code != "40003" && pgErr.Code != queryCanceled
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
	code := Code(err)
	return network || strings.HasPrefix(code, "57P") || strings.HasPrefix(code, "08") ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}

func ended(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// Explain puts the cause of err in front of it, in plain words, where it is one
// that an operator can mend. Any other error, and nil, comes back as it is.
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
	code := Code(err)
	switch code {
	case "28P01":
		return "wrong PostgreSQL user or password"
	case "28000":
		return "PostgreSQL refused the login"
	case "3D000":
		return "no such PostgreSQL database"
	case InsufficientPrivilege:
		return "the PostgreSQL role lacks a privilege"
	case ReadOnly:
		if errors.Is(err, pgcheck.ErrReadOnly) {
			return ""
		}
		return "the PostgreSQL server is read-only, as a standby is, or default_transaction_read_only is on"
	case "53100":
		return "the PostgreSQL server's disk is full"
	case "53300":
		return "the PostgreSQL server has too many connections"
	case "57P03":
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
