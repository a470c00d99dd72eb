package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"reflect"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// Conn is a connection from a [Pool]. It is valid only until the function that received it
// returns.
type Conn interface {
	Querier
	// Discard marks the connection to be closed, instead of returned to the pool.
	Discard()
	watchedCall() *connwatch.Call
}

type conn struct {
	sql    *sql.Conn
	broken bool
	// beforeRelease may be nil.
	beforeRelease func()

	// These are set only if connwatch watches the connection. caller is the context that was
	// passed to Pool.Do. watched is derived from it, and also ends if the connection stalls.
	caller, watched context.Context
	call            *connwatch.Call
	// cancels end the contexts that were made for single statements.
	cancels []context.CancelFunc
}

func (c *conn) Discard() { c.broken = true }

// statementContext returns the context for a statement that is about to be sent.
func (c *conn) statementContext(ctx context.Context, query string, args []any) context.Context {
	if c.call == nil {
		return ctx
	}
	c.call.Sending(query, args)
	if ctx.Done() == c.caller.Done() {
		return c.watched
	}
	// The statement has its own deadline, or must outlive the caller's context. It must still
	// be cancelled if the connection stalls.
	ctx, cancel := context.WithCancel(ctx)
	c.call.WhenSilent(cancel)
	c.cancels = append(c.cancels, cancel)
	return ctx
}

func (c *conn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	defer c.call.Processing()
	return c.sql.ExecContext(c.statementContext(ctx, query, args), query, args...)
}

func (c *conn) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return c.sql.QueryContext(c.statementContext(ctx, query, args), query, args...)
}

func (c *conn) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return c.sql.QueryRowContext(c.statementContext(ctx, query, args), query, args...)
}

// watchedCall is nil if the connection is not watched.
func (c *conn) watchedCall() *connwatch.Call { return c.call }

func (c *conn) Key() (key any) {
	_ = c.sql.Raw(func(inner any) error {
		// A third-party wrapper of the SQL driver may use a connection type that is not
		// comparable, and so cannot be a map key.
		if key = inner; reflect.ValueOf(inner).Kind() != reflect.Pointer && !reflect.ValueOf(inner).Comparable() {
			key = c
		}
		return nil
	})
	return key
}

func (c *conn) Query(ctx context.Context, query string, scan func(connwatch.Row) error) error {
	return Each(ctx, c.sql, query, nil, func(rows *sql.Rows) error { return scan(rows) })
}

func (c *conn) Release(discard bool) (closed bool) {
	for _, cancel := range c.cancels {
		cancel()
	}
	if c.beforeRelease != nil {
		c.beforeRelease()
	}
	closed = c.sql.Raw(func(inner any) error {
		if validator, ok := inner.(sqldriver.Validator); discard || c.broken || ok && !validator.IsValid() {
			return sqldriver.ErrBadConn
		}
		return nil
	}) != nil
	c.sql.Close()
	return closed
}
