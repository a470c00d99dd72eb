package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// Tx wraps a pgx transaction for Queue.With and Client.With. A transaction on another
// database is refused with ErrInvalid. For a *sql.Tx, such as one from sql.Open("pgx",
// url) with package github.com/jackc/pgx/v5/stdlib imported, use queue.SQLTx.
func Tx(tx pgx.Tx) driver.Tx { return pgxTx{tx} }

type pgxTx struct{ tx pgx.Tx }

func (pgxTx) Kind() string { return "pgx.Tx" }

// ownDatabaseSQL is a placeholder condition in each statement that can run in the caller's
// transaction. runInOwnDatabase replaces it with a test that the transaction is on the
// driver's database.
const ownDatabaseSQL = "true /* own database */"

// runInOwnDatabase runs a statement in the caller's transaction. On another database the
// statement changes nothing and returns no row. So the extra round trip that checks the
// database is needed only after an empty result.
func (s *store) runInOwnDatabase(ctx context.Context, tx driver.Tx, st statement) error {
	var found bool
	guarded := st
	guarded.sql = strings.Replace(st.sql, ownDatabaseSQL, pgcheck.DatabaseSQL+" = $"+strconv.Itoa(len(st.args)+1)+"::text", 1)
	guarded.scan = func(r row) error {
		found = true
		return st.scan(r)
	}
	for {
		ours := s.database.Get()
		guarded.args = append(slices.Clip(st.args), ours)
		if err := runInTx(ctx, tx, guarded); err != nil || found {
			return err
		}
		// After a restart or a failover the check passes although the remembered value was
		// stale. Then run the statement again with the new value.
		if theirs, err := s.checkDatabase(ctx, tx); err != nil || theirs == ours {
			return err
		}
	}
}

// checkDatabase refuses a transaction on another database, and otherwise returns
// its value of [pgcheck.DatabaseSQL].
func (s *store) checkDatabase(ctx context.Context, tx driver.Tx) (theirs string, err error) {
	const sql = "SELECT " + pgcheck.DatabaseSQL
	if err := runInTx(ctx, tx, statement{sql: sql, scan: into(&theirs)}); err != nil {
		return "", unsentError{err}
	}
	return theirs, s.database.Check(theirs, func() (ours string, err error) {
		// An open connection may still lead to the former primary.
		s.spare.Reset()
		if err := s.runOn(ctx, sparePool, statement{sql: sql, scan: into(&ours)}); err != nil {
			return "", unsentError{err}
		}
		return ours, nil
	})
}

// runInTx runs a statement in the caller's transaction. It leaves out the planner
// settings, which would stay in force for the caller's own statements.
func runInTx(ctx context.Context, tx driver.Tx, st statement) error {
	switch tx := tx.(type) {
	case pgxTx:
		if tx.tx != nil {
			return explain(ctx, runInPgxTx(ctx, tx.tx, st))
		}
	case driver.SQLTx:
		if tx.Tx != nil {
			return explain(ctx, runInSQLTx(ctx, tx.Tx, st))
		}
	default:
		return fmt.Errorf("%w: the Postgres driver takes a pgx.Tx or a *sql.Tx, not a %s", driver.ErrInvalid, tx.Kind())
	}
	return fmt.Errorf("%w: the %s is nil", driver.ErrInvalid, tx.Kind())
}

func runInPgxTx(ctx context.Context, tx pgx.Tx, st statement) error {
	if st.scan == nil {
		_, err := tx.Exec(ctx, st.sql)
		return err
	}
	args := st.args
	if st.planner != "" {
		// Without the planner settings, have the statement planned each time, so that the plan
		// at least fits the table's current size.
		mode := pgx.QueryExecModeExec
		if conn := tx.Conn(); conn != nil && localDates(conn) {
			// pgx cannot parse this DateStyle as text, so spend a round trip to get times in
			// binary.
			mode = pgx.QueryExecModeDescribeExec
		}
		args = append([]any{mode}, args...)
	}
	r, err := tx.Query(ctx, st.sql, args...)
	if err != nil {
		return err
	}
	defer r.Close()
	return st.scanAll(r)
}

// typeMaps holds pgtype.Maps, which are costly to make and not safe to share.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

func runInSQLTx(ctx context.Context, tx *sql.Tx, st statement) error {
	if st.scan == nil {
		_, err := tx.ExecContext(ctx, st.sql)
		return err
	}
	// Arguments go as text, because not every database/sql driver takes a slice.
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	args := make([]any, len(st.args))
	for i, arg := range st.args {
		text, err := types.Encode(0, pgtype.TextFormatCode, arg, []byte{})
		if err != nil {
			return err
		}
		args[i] = string(text)
	}
	r, err := tx.QueryContext(ctx, st.sql, args...)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := st.scanAll(r); err != nil {
		return err
	}
	return r.Err()
}
