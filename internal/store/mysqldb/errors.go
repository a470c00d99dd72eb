package mysqldb

import (
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
)

// refused reports whether an error of the server or of go-sql-driver proves that a statement
// had no effect.
func refused(err error) bool {
	return mysqlerr.Refused(err) || errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, mysql.ErrPktTooLarge)
}

// rolledBack reports whether the server rolled back the whole transaction, and not just the statement.
func (s Server) rolledBack(err error) bool {
	return mysqlerr.RolledBack(err) || s.RollsBackOnTimeout && mysqlerr.Is(err, mysqlerr.LockWaitTimeout)
}

func noTable(err error) bool { return mysqlerr.Is(err, mysqlerr.NoTable, mysqlerr.NoDatabase) }

// Invalid wraps ErrInvalid around an error from a constraint or a trigger that rejected a row.
// It returns any other error unchanged.
func Invalid(err error) error {
	const integrityViolation, signalled = "23", "45"
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return err
	}
	if class := string(e.SQLState[:2]); class == integrityViolation || class == signalled || mysqlerr.Is(err, mysqlerr.Signal, mysqlerr.CheckMySQL) {
		return fmt.Errorf("%w: a constraint or trigger refused the row: %w", driver.ErrInvalid, err)
	}
	return err
}

// TooLarge wraps ErrTooLarge around an error for an oversized packet, whether from the server
// or from go-sql-driver. It returns any other error unchanged.
func TooLarge(err error) error {
	if mysqlerr.Is(err, mysqlerr.PacketTooLarge) || errors.Is(err, mysql.ErrPktTooLarge) {
		return fmt.Errorf("%w: over the server's max_allowed_packet or the DSN's maxAllowedPacket: %w", driver.ErrTooLarge, err)
	}
	return err
}
