package mysqldb

import (
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
)

// The servers' error numbers.
const (
	errRecordChanged    = 1020
	errDatabaseDenied   = 1044
	errNoDatabase       = 1046
	errNull             = 1048
	errDuplicate        = 1062
	errSyntax           = 1064
	errTableFull        = 1114
	errTableDenied      = 1142
	errNoTable          = 1146
	errPacketTooLarge   = 1153
	errUnknownVariable  = 1193
	errLockWaitTimeout  = 1205
	errLockTableFull    = 1206
	errDeadlock         = 1213
	errGlobalVariable   = 1229
	errVariableValue    = 1231
	errVariableType     = 1232
	errReadOnlyVariable = 1238
	errReadOnlyServer   = 1290
	errTableChanged     = 1412
	errSignal           = 1644
	errOutOfRange       = 1690
	errReadOnlyTx       = 1792
	errReadOnlyMode     = 1836
	errCheck            = 3819
)

func is(err error, numbers ...uint16) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, e.Number)
}

// Conflict reports whether work lost to another transaction, and may be tried again.
func Conflict(err error) bool {
	return is(err, errDeadlock, errRecordChanged, errTableChanged)
}

// refused reports whether a statement certainly took no effect. Not every
// answer of the server says so: one that is killed, or shutting down, may
// report an error after it has committed.
func refused(err error) bool {
	return Conflict(err) || errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, mysql.ErrPktTooLarge) ||
		is(err, errDatabaseDenied, errTableDenied, errLockWaitTimeout, errLockTableFull, errDuplicate, errNull, errTableFull, errNoTable,
			errPacketTooLarge, errOutOfRange, errReadOnlyServer, errReadOnlyTx, errReadOnlyMode)
}

// rolledBack reports whether the server has undone the whole transaction, and
// not just the statement. errRecordChanged comes of innodb_snapshot_isolation,
// which is MariaDB's default from 11.6.2.
func (s Server) rolledBack(err error) bool {
	return is(err, errDeadlock, errRecordChanged, errLockTableFull) || s.RollsBackOnTimeout && is(err, errLockWaitTimeout)
}

func noTable(err error) bool { return is(err, errNoTable, errNoDatabase) }

// Duplicate reports whether a unique key refused a row.
func Duplicate(err error) bool { return is(err, errDuplicate) }

// Invalid turns the refusal of a row by a constraint or a trigger into an
// ErrInvalid. It returns any other error as it is.
func Invalid(err error) error {
	const integrityViolation, signalled = "23", "45"
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return err
	}
	if class := string(e.SQLState[:2]); class == integrityViolation || class == signalled || is(err, errSignal, errCheck) {
		return fmt.Errorf("%w: a constraint or trigger refused the row: %w", driver.ErrInvalid, err)
	}
	return err
}

// TooLarge turns the refusal of a packet, by the server or by go-sql-driver,
// into an ErrTooLarge. It returns any other error as it is.
func TooLarge(err error) error {
	if is(err, errPacketTooLarge) || errors.Is(err, mysql.ErrPktTooLarge) {
		return fmt.Errorf("%w: over the server's max_allowed_packet or the DSN's maxAllowedPacket: %w", driver.ErrTooLarge, err)
	}
	return err
}
