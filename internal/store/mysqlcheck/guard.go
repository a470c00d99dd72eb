package mysqlcheck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Guard returns an SQL expression that is zero if the condition bad is false, and overflows if
// it is true. The overflow fails the statement, but not its transaction, under every sql_mode.
// A NULL would not be reliable, because some modes replace it with a default.
func Guard(bad string) string { return `((~0 + (` + bad + `)) & 0)` }

// GuardFailed reports whether a [Guard] may have failed the statement.
func GuardFailed(err error) bool { return mysqlerr.Is(err, mysqlerr.OutOfRange) }

// IDs computes the IDs that an INSERT ... VALUES generated. The server reports only the first
// ID. The others follow at intervals of auto_increment_increment in every
// innodb_autoinc_lock_mode, because such an INSERT knows its number of rows and reserves their
// IDs together. This does not hold for INSERT ... SELECT.
//
// Galera changes the increment of open sessions, even inside a transaction, when nodes join or
// leave. So the INSERT itself must check the increment.
type IDs struct {
	// step is the last known value of auto_increment_increment, or zero.
	step atomic.Int64
}

// Step returns the last known increment, and a condition for a [Guard] that is true if the
// statement runs with a different increment.
func (ids *IDs) Step() (step int64, changed string) {
	step = max(ids.step.Load(), 1)
	return step, fmt.Sprintf("@@auto_increment_increment <> %d", step)
}

// Insert calls insert, which must add n rows through q in one statement without IGNORE, and
// returns the IDs of the rows. The statement must add the expression zero, a [Guard], to one
// of its numbers. If the increment has changed, the guard fails the statement, and Insert
// retries with the new increment.
func (ids *IDs) Insert(ctx context.Context, q sqldb.Querier, n int, insert func(zero string) (sql.Result, error)) ([]int64, error) {
	const tries = 50
	for try := 1; ; try++ {
		step, changed := ids.Step()
		zero := "0"
		if n > 1 {
			zero = Guard(changed)
		}
		result, err := insert(zero)
		if err == nil {
			return InsertedIDs(result, n, step)
		}
		if n == 1 || !GuardFailed(err) {
			return nil, err
		}
		if try == tries {
			return nil, fmt.Errorf("auto_increment_increment keeps changing: %w", err)
		}
		if err := q.QueryRowContext(ctx, `SELECT @@auto_increment_increment LIMIT 1`).Scan(&step); err != nil {
			return nil, err
		}
		ids.step.Store(step)
	}
}

// InsertedIDs returns the IDs from an INSERT of n rows. The INSERT must have checked with a
// guard that the increment equals step.
func InsertedIDs(result sql.Result, n int, step int64) ([]int64, error) {
	first, err := result.LastInsertId()
	if err != nil {
		return nil, err
	}
	if first <= 0 {
		return nil, errors.New("the server gave the new row no ID: the table's key has lost its AUTO_INCREMENT, and oneq doctor names the remedy")
	}
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = first + int64(i)*step
	}
	return ids, nil
}
