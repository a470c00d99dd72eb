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

// Guard returns an expression for zero that overflows if the condition bad is
// true. That fails the statement, but not its transaction, under every sql_mode,
// where a NULL could be turned into a default.
func Guard(bad string) string { return `((~0 + (` + bad + `)) & 0)` }

// GuardFailed reports whether a [Guard] may have failed the statement.
func GuardFailed(err error) bool { return mysqlerr.Is(err, mysqlerr.OutOfRange) }

// IDs works out the IDs that an INSERT ... VALUES drew. The server reports only
// the first. The others follow it auto_increment_increment apart in every
// innodb_autoinc_lock_mode, because such an INSERT knows its number of rows and
// reserves their IDs in one piece. An INSERT ... SELECT would not.
//
// Galera changes the increment of open sessions, also inside a transaction, as
// nodes come and go. So the INSERT itself must check it.
type IDs struct {
	// step is the increment as it was last seen, or zero.
	step atomic.Int64
}

// Step returns the increment that was last seen, and a condition for a [Guard]
// that is true if a statement has another.
func (ids *IDs) Step() (step int64, changed string) {
	step = max(ids.step.Load(), 1)
	return step, fmt.Sprintf("@@auto_increment_increment <> %d", step)
}

// Insert returns the IDs of the n rows that insert adds through q, in one
// statement without IGNORE. That statement must add the expression zero to one
// query its numbers. If the increment has changed it then fails, and runs again.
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

// InsertedIDs returns the IDs of an INSERT of n rows whose guard has checked the step.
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
