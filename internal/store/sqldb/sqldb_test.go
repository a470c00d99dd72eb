package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/oneq-go/queue/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errConflict, errOther = errors.New("conflict"), errors.New("other")

// newRunner returns a Runner on a table t, and a check of how many rows t has.
func newRunner(t *testing.T, pipelined bool) (Runner, func(want int)) {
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
	return Runner{Pool: NewPool(db, nil, nil), Begin: []string{"BEGIN"}, Pipelined: pipelined, Conflict: conflict, Refused: conflict}, func(want int) {
		t.Helper()
		var n int
		if err := db.QueryRow(`SELECT COUNT(*) FROM t`).Scan(&n); err != nil || n != want {
			t.Fatalf("the table has %d rows (%v), want %d", n, err, want)
		}
	}
}

const insert = `INSERT INTO t VALUES (1)`

// insertThen returns work that inserts a row, and gives each of errs in turn and then nil.
func insertThen(ctx context.Context, errs ...error) func(Querier) error {
	return func(q Querier) error {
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
		if err := r.Tx(ctx, nil, func(q Querier) error { return ExecFinal(ctx, q, insert, insert) }); err != nil {
			t.Fatal(err)
		}
		rows(3)
		ended, cancel := context.WithCancel(ctx)
		err := r.Tx(ended, nil, func(q Querier) error {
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
	tx, err := r.Pool.conns.db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	if err := r.Tx(ctx, driver.SQLTx{Tx: tx}, insertThen(ctx, errConflict)); !errors.Is(err, errConflict) {
		t.Errorf("a conflict gave %v", err)
	}
	if err := Savepoint(ctx, tx, func() error { return insertThen(ctx, errOther)(tx) }); !errors.Is(err, errOther) {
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
	tx, err := r.Pool.conns.db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = Savepoint(ctx, tx, func() error {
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

func TestSplitKeepsWithinBothLimits(t *testing.T) {
	got := Split([]int{20, 1, 1, 1, 1, 9, 1, 20}, Limit{Params: 7, Bytes: 10}, 2, func(n int) int { return n })
	if want := "[[20] [1 1 1] [1 9] [1] [20]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestLists(t *testing.T) {
	got := Numbered(Repeat("(?,?)", 2)) + Repeat("?", 0) + " " + IDList([]int64{3, -1})
	if want := "($1,$2),($3,$4) 3,-1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHeadersComeBackOrAreRefused(t *testing.T) {
	headers := map[string]string{"b": "", "a": "é"}
	blob := EncodeHeaders(headers)
	if want := "\x01a\x00é\x00b\x00\x00"; string(blob) != want {
		t.Errorf("the stored form is %q, want %q", blob, want)
	}
	if got, err := DecodeHeaders(blob); err != nil || !maps.Equal(got, headers) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, damaged := range []string{"\x02a\x00b\x00", "\x01a", "\x01a\x00", "\x01a\x00b"} {
		if got, err := DecodeHeaders([]byte(damaged)); err == nil {
			t.Errorf("%q gave %v", damaged, got)
		}
	}
}

func TestOnlyTheVeryLeaseMatches(t *testing.T) {
	o := NewOutcomes([]driver.Lease{{ID: 9, ReadCount: 1}, {ID: 5, ReadCount: 1}, {ID: 7, Token: 1}, {ID: 2}})
	for _, row := range []driver.Lease{{ID: 2}, {ID: 5, ReadCount: 2}, {ID: 7}, {ID: 9, ReadCount: 1}} {
		o.Match(row)
	}
	if !slices.Equal(o.Held, []bool{true, false, false, true}) || !slices.Equal(o.HeldIDs(), []int64{2, 9}) {
		t.Errorf("got %v and %v", o.Held, o.HeldIDs())
	}
}

func TestSweeperRunsOnlyWhenKickedAndOutlastsErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		s := StartSweeper(time.Second, slog.New(slog.DiscardHandler), func(context.Context) (bool, error) {
			n := calls.Add(1)
			if n == 2 {
				return false, errOther
			}
			return n == 1, nil
		})
		defer s.Stop()
		for _, want := range []int32{0, 3, 4} {
			time.Sleep(time.Hour)
			if got := calls.Load(); got != want {
				t.Fatalf("swept %d times, want %d", got, want)
			}
			s.Kick()
		}
	})
}
