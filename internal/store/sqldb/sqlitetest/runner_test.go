// These tests of package sqldb have a folder of their own because they import SQLite. What a
// package's tests import lands in the go.sum of every program that uses it.
package sqlitetest

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errConflict, errOther = errors.New("conflict"), errors.New("other")

type runner struct {
	sqldb.Runner
	db *sql.DB
}

// newRunner returns a Runner on a table t, and a check of how many rows t has.
func newRunner(t *testing.T, pipelined bool) (runner, func(want int)) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	// With one connection, a transaction that is left open shows in the next call.
	db.SetMaxOpenConns(1)
	if _, err := db.Exec(`CREATE TABLE t (n INT)`); err != nil {
		t.Fatal(err)
	}
	conflict := func(err error) bool { return errors.Is(err, errConflict) }
	return runner{sqldb.Runner{Pool: sqldb.NewPool(db, nil, nil), Begin: []string{"BEGIN"}, Pipelined: pipelined, Conflict: conflict, Refused: conflict}, db}, func(want int) {
		t.Helper()
		var n int
		if err := db.QueryRow(`SELECT COUNT(*) FROM t`).Scan(&n); err != nil || n != want {
			t.Fatalf("the table has %d rows (%v), want %d", n, err, want)
		}
	}
}

const insert = `INSERT INTO t VALUES (1)`

// insertThen returns work that inserts a row, and gives each of errs in turn and then nil.
func insertThen(ctx context.Context, errs ...error) func(sqldb.Querier) error {
	return func(q sqldb.Querier) error {
		_, err := q.ExecContext(ctx, insert)
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		return err
	}
}

func TestOwnTransactionIsWholeAndRetried(t *testing.T) {
	for _, pipelined := range []bool{false, true} {
		ctx := t.Context()
		r, rows := newRunner(t, pipelined)
		if err := r.Tx(ctx, nil, insertThen(ctx, errConflict, errConflict)); err != nil {
			t.Fatal(err)
		}
		rows(1)
		if err := r.Tx(ctx, nil, func(q sqldb.Querier) error { return sqldb.ExecFinal(ctx, q, insert, insert) }); err != nil {
			t.Fatal(err)
		}
		rows(3)
		ended, cancel := context.WithCancel(ctx)
		err := r.Tx(ended, nil, func(q sqldb.Querier) error {
			defer cancel()
			return insertThen(ended, errOther)(q)
		})
		if !errors.Is(err, context.Canceled) || !errors.Is(err, errOther) {
			t.Errorf("a cancelled transaction gave %v", err)
		}
		rows(3)
	}
}

func TestNotStoredIsOnlySaidWhenCertain(t *testing.T) {
	ctx := t.Context()
	r, rows := newRunner(t, false)
	if err := r.StoreTx(ctx, nil, insertThen(ctx, errOther)); !errors.Is(err, driver.ErrNotStored) || !errors.Is(err, errOther) {
		t.Errorf("a failure before the commit gave %v", err)
	}
	if err := r.StoreTx(ctx, nil, insertThen(ctx, driver.ErrNoQueue)); errors.Is(err, driver.ErrNotStored) {
		t.Errorf("a missing queue gave %v", err)
	}
	rows(0)
	if err := r.StoreAuto(ctx, nil, insertThen(ctx, errOther)); err == nil || errors.Is(err, driver.ErrNotStored) {
		t.Errorf("a failure after a statement that committed gave %v", err)
	}
	rows(1)
}

func TestCallersTransactionIsNotRetriedOrEnded(t *testing.T) {
	ctx := t.Context()
	r, rows := newRunner(t, true)
	tx, err := r.db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	if err := r.Tx(ctx, driver.SQLTx{Tx: tx}, insertThen(ctx, errConflict)); !errors.Is(err, errConflict) {
		t.Errorf("a conflict gave %v", err)
	}
	if err := sqldb.Savepoint(ctx, tx, func() error { return insertThen(ctx, errOther)(tx) }); !errors.Is(err, errOther) {
		t.Errorf("Savepoint gave %v", err)
	}
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	rows(1)
	if err := r.Tx(ctx, driver.SQLTx{}, insertThen(ctx)); !errors.Is(err, driver.ErrInvalid) {
		t.Errorf("a nil transaction gave %v", err)
	}
}

func TestSavepointUndoesWorkWhoseContextEndsAfterIt(t *testing.T) {
	r, rows := newRunner(t, false)
	tx, err := r.db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = sqldb.Savepoint(ctx, tx, func() error {
		defer cancel()
		return insertThen(t.Context())(tx)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Savepoint gave %v", err)
	}
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	rows(0)
}
