// Package sqldb holds what the drivers that use database/sql share: the connection pool,
// transactions and their retries, splitting of long statements, stored headers, lease matching
// and background sweeping. It depends on no SQL dialect, and imports no SQL driver.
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

// Runner runs a driver's work in the caller's transaction or on the driver's pool.
//
// On the pool, work is retried from the start after a conflict, so it must reset its results
// on each attempt. In the caller's transaction, work runs once, and the Runner neither commits
// nor rolls back, except as described at RolledBack.
type Runner struct {
	Pool *Pool
	// Begin holds the statements that open a transaction. The Runner sends them and the COMMIT
	// as plain statements, because sql.Tx.Commit takes no context and could block past the
	// caller's deadline on a stalled server.
	Begin []string
	// Pipelined says that the pool accepts several statements in one round trip. The Runner
	// then sends Begin with a transaction's first statement, and the COMMIT with the last
	// statement passed to [ExecFinal]. Statements must have no parameters.
	Pipelined bool
	// Room is the most bytes of statements in one round trip. [ExecLater] needs it.
	Room int
	// Conflict reports whether an error is a deadlock or a similar conflict, after which the
	// work can be rolled back and retried.
	Conflict func(error) bool
	// Refused reports whether an error proves that its statement, which may be
	// a COMMIT, took no effect. A broken connection proves nothing.
	Refused func(error) bool
	// RolledBack, which may be nil, reports whether an error means that the server rolled back
	// the whole transaction. The Runner then calls Rollback on the caller's transaction.
	// Otherwise the caller's later statements would each commit separately, and its Commit
	// would succeed.
	RolledBack func(error) bool
	// NoTable, which may be nil, reports whether an error means that a table is missing. In
	// the caller's transaction, this usually means that the transaction is on another
	// database.
	NoTable func(error) bool
}

// Tx runs work in the caller's transaction, or in a new one if tx is nil.
func (r Runner) Tx(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	_, err := r.run(ctx, tx, true, work)
	return err
}

// Auto is like Tx, but opens no transaction if tx is nil: each statement then commits by
// itself, which saves round trips.
func (r Runner) Auto(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	_, err := r.run(ctx, tx, false, work)
	return err
}

// StoreTx is like Tx, for a Send or Publish. Its error wraps driver.ErrNotStored if it is
// certain that nothing was committed and a retry might succeed.
func (r Runner) StoreTx(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	return markNotStored(r.run(ctx, tx, true, work))
}

// StoreAuto runs a Send or Publish that writes with a single statement, and so needs no
// transaction of its own. Its error wraps driver.ErrNotStored if it is certain that nothing
// was committed and a retry might succeed.
func (r Runner) StoreAuto(ctx context.Context, tx driver.Tx, work func(Querier) error) error {
	return markNotStored(r.run(ctx, tx, false, work))
}

// NotStored wraps driver.ErrNotStored around the error of a step that ran before any write. It
// returns nil unchanged, and also the errors that a retry would only repeat.
func NotStored(err error) error {
	if _, locked := errors.AsType[*driver.LockedError](err); locked {
		return err
	}
	for _, final := range []error{nil, driver.ErrNoQueue, driver.ErrInvalid, driver.ErrTooLarge, driver.ErrNeedsMigration, driver.ErrNotStored} {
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

// run runs work, and retries it after a conflict. If it fails, undone reports whether it is
// certain that nothing was committed.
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
		// Wait for a random part of the backoff. Two transactions that conflicted need this
		// much jitter to avoid colliding again.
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
	t := &ownTx{conn: conn, unsent: r.Begin, pipelined: r.Pipelined, room: r.Room}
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
	if err != nil && t.explain != nil {
		err = t.explain(err)
	}
	committed = err == nil
	return err != nil && (!t.committing || r.Refused(err)), err
}

// ReadInTx runs queries in a transaction on a connection that the caller has already acquired.
func ReadInTx(ctx context.Context, conn Conn, begin []string, queries func() error) error {
	err := (&ownTx{conn: conn, unsent: begin}).start(ctx)
	if err == nil {
		err = queries()
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		// The transaction may still be open, so the connection must not return to the pool.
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

// Savepoint runs work, and rolls back to a savepoint if it fails. This makes a write of
// several statements atomic in a transaction that the caller may still commit after the
// failure.
func Savepoint(ctx context.Context, q Querier, work func() error) error {
	if _, err := q.ExecContext(ctx, "SAVEPOINT oneq"); err != nil {
		return err
	}
	err := work()
	if err == nil {
		_, err = q.ExecContext(ctx, "RELEASE SAVEPOINT oneq")
	}
	if err != nil {
		// Roll back even if ctx has ended, because the sql.Tx stays open if that happened
		// between two statements. If the rollback fails too, the transaction is already
		// unusable.
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, _ = q.ExecContext(undo, "ROLLBACK TO SAVEPOINT oneq")
	}
	return err
}
