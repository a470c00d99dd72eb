// Package sqldb holds what the drivers over database/sql share: transactions,
// batching, stored headers, leases and background sweeping. It knows no
// dialect, and imports no SQL driver.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

// Runner runs a driver's work in the caller's transaction or on its own pool.
//
// On the pool, work that loses a conflict runs again from the start, so it
// must set its results afresh each time. In the caller's transaction it runs
// runOnce, and nothing is committed or rolled back, but see RolledBack.
type Runner struct {
	Pool *Pool
	// Begin holds the statements that open a transaction. They and the COMMIT
	// are sent as plain statements, because sql.Tx.Commit takes no context and
	// would outlast the caller's on a stalled server.
	Begin []string
	// Pipelined says that the pool takes several statements in one round trip.
	// Begin then travels with a transaction's first statement, and the COMMIT
	// with one that is run through [Last]. Statements must have no parameters.
	Pipelined bool
	// Conflict reports whether an error is a deadlock or the like: the work
	// left no trace once rolled back, and may succeed if tried again.
	Conflict func(error) bool
	// Refused reports whether an error proves that its statement, which may be
	// a COMMIT, took no effect. A broken connection proves nothing.
	Refused func(error) bool
	// RolledBack, which may be nil, reports whether an error says that the server
	// has rolled the whole transaction back. The caller's is then ended, or its
	// later statements would commit one by one and its Commit would succeed.
	RolledBack func(error) bool
	// NoTable, which may be nil, reports whether a statement found no such table.
	// In the caller's transaction the likely cause is another database.
	NoTable func(error) bool
}

// Tx runs work in the caller's transaction, or in a new one if tx is nil.
func (r Runner) Tx(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	_, err := r.run(ctx, tx, true, work)
	return err
}

// Auto is Tx for work that needs no transaction of its own, and saves the round
// trips of one: with a nil tx, each statement commits by itself.
func (r Runner) Auto(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	_, err := r.run(ctx, tx, false, work)
	return err
}

// StoreTx is Tx for a Send or Publish. Its error wraps driver.ErrNotStored if
// nothing can have been committed and another try might succeed.
func (r Runner) StoreTx(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	return markNotStored(r.run(ctx, tx, true, work))
}

// StoreAuto is to Auto what StoreTx is to Tx. Work writes with one statement only.
func (r Runner) StoreAuto(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	return markNotStored(r.run(ctx, tx, false, work))
}

// NotStored marks the error of a step that came before any write. It leaves
// alone nil, and the errors that another try would only repeat.
func NotStored(err error) error {
	for _, final := range []error{nil, driver.ErrNoQueue, driver.ErrInvalid, driver.ErrTooLarge, driver.ErrNotStored} {
		if errors.Is(err, final) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
}

func markNotStored(undone bool, err error) error {
	if undone {
		return NotStored(err)
	}
	return err
}

// CallerTx returns the *sql.Tx in tx, or an ErrInvalid if it is of another kind.
func CallerTx(tx driver.Tx) (*sql.Tx, error) {
	t, ok := tx.(driver.SQLTx)
	switch {
	case !ok:
		return nil, fmt.Errorf("%w: this driver takes a *sql.Tx, not a %s", driver.ErrInvalid, tx.Kind())
	case t.Tx == nil:
		return nil, fmt.Errorf("%w: the *sql.Tx is nil", driver.ErrInvalid)
	}
	return t.Tx, nil
}

// run reports, beside an error, whether the work is known to have left no trace.
func (r Runner) run(ctx context.Context, tx driver.Tx, begin bool, work func(Querier) error) (undone bool, err error) {
	if tx != nil {
		t, err := CallerTx(tx)
		if err != nil {
			return true, err
		}
		switch err = work(t); {
		case err == nil:
		case r.RolledBack != nil && r.RolledBack(err):
			err = errors.Join(err, t.Rollback())
		case r.NoTable != nil && r.NoTable(err):
			err = fmt.Errorf("%w: the transaction must be on the driver's database: %w", driver.ErrInvalid, err)
		}
		return false, withCause(ctx, err)
	}
	const tries, longestPause = 50, 100 * time.Millisecond
	for try := 1; ; try++ {
		undone, err = r.runOnce(ctx, begin, work)
		if err == nil || try == tries || !r.Conflict(err) {
			return undone, withCause(ctx, err)
		}
		// The jitter keeps two rivals from meeting again.
		if wait.For(ctx, rand.N(backoff.After(try, time.Millisecond, longestPause))) != nil {
			return undone, withCause(ctx, err)
		}
	}
}

func (r Runner) runOnce(ctx context.Context, begin bool, work func(Querier) error) (undone bool, err error) {
	undone = true
	err = r.Pool.Do(ctx, func(conn Conn) (err error) {
		undone, err = r.runOnConn(ctx, conn, begin, work)
		return err
	})
	return undone, err
}

func (r Runner) runOnConn(ctx context.Context, conn Conn, begin bool, work func(Querier) error) (undone bool, err error) {
	if !begin {
		err = work(conn)
		return err != nil && r.Refused(err), err
	}
	t := &ownTx{conn: conn, begin: r.Begin, pipelined: r.Pipelined}
	committed := false
	defer func() {
		if !committed {
			rollBack(ctx, conn)
		}
	}()
	if !r.Pipelined {
		if err := t.start(ctx); err != nil {
			return true, err
		}
	}
	err = work(t)
	if err == nil && !t.committing {
		t.committing = true
		_, err = t.ExecContext(ctx, "COMMIT")
	}
	committed = err == nil
	return err != nil && (!t.committing || r.Refused(err)), err
}

// ReadInTx runs queries in a transaction on a connection that the work holds already.
func ReadInTx(ctx context.Context, conn Conn, begin []string, queries func() error) error {
	err := (&ownTx{conn: conn, begin: begin}).start(ctx)
	if err == nil {
		err = queries()
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		// The pool must not get the connection back in this state.
		conn.Discard()
	}
	return err
}

// rollBack makes sure that no open transaction returns to the pool: if the
// ROLLBACK fails, the connection is closed, which has the same effect.
func rollBack(ctx context.Context, conn Conn) {
	if _, err := conn.ExecContext(ctx, "ROLLBACK"); err != nil {
		conn.Discard()
	}
}

// withCause adds the context's error, which SQL drivers may report as a broken
// connection or an interrupted statement.
func withCause(ctx context.Context, err error) error {
	if cause := ctx.Err(); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

// Savepoint undoes work if it fails. A write of several statements needs it to
// be whole or absent in a transaction that its caller may still commit.
func Savepoint(ctx context.Context, q Querier, work func() error) error {
	if _, err := q.ExecContext(ctx, "SAVEPOINT oneq"); err != nil {
		return err
	}
	err := work()
	if err == nil {
		_, err = q.ExecContext(ctx, "RELEASE SAVEPOINT oneq")
	}
	if err != nil {
		// A context that ends between two statements leaves a sql.Tx open. If this
		// fails too, the transaction is lost already.
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, _ = q.ExecContext(undo, "ROLLBACK TO SAVEPOINT oneq")
	}
	return err
}
