package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// poolChoice says where a call gets its connection.
type poolChoice int

const (
	// mainPool waits for a connection of the main pool.
	mainPool poolChoice = iota
	// mainOrSparePool takes a spare connection if the main pool has none free soon. It is
	// for lease renewals, and for calls whose callers may hold the whole main pool.
	mainOrSparePool
	// sparePool takes a spare connection even if the main pool has a free one.
	sparePool
)

type sparePoolKey struct{}

// apply records the choice in a context, which is how it reaches the watcher and
// [pools.Acquire]. mainPool records nothing, so an earlier choice stays in force.
func (c poolChoice) apply(ctx context.Context) context.Context {
	if c == sparePool {
		ctx = context.WithValue(ctx, sparePoolKey{}, true)
	}
	if c != mainPool {
		ctx = connwatch.Urgent(ctx)
	}
	return ctx
}

// withConn calls do with a connection, from the main pool unless ctx has another [poolChoice].
func (s *store) withConn(ctx context.Context, do func(*pgx.Conn) error) error {
	return s.withWatchedConn(ctx, func(conn *pgx.Conn, _ *connwatch.Call) error { return do(conn) })
}

// withWatchedConn is withConn for work whose request or result may be large. do
// reports its progress to the Call, so that a slow transfer is not taken for a stall.
func (s *store) withWatchedConn(ctx context.Context, do func(*pgx.Conn, *connwatch.Call) error) error {
	started := false
	err := s.watcher.Do(ctx, func(watched context.Context, c *pooledConn, call *connwatch.Call) error {
		started = true
		socket := c.Conn.Conn().PgConn().Conn()
		call.WhenSilent(func() { closeSocket(socket) })
		err := do(c.Conn.Conn(), call)
		if pgdb.Disconnected(err) && !errors.Is(context.Cause(watched), connwatch.ErrSilent) {
			// The server has probably restarted. Close the other pooled connections too, or each
			// would fail one call.
			_ = c.Conn.Conn().Close(ctx)
			if s.spare.Reset(); s.ownsPool {
				s.pool.Reset()
			}
		}
		return err
	})
	if err != nil && !started {
		return unsentError{pgdb.Explain(err)}
	}
	return explain(ctx, err)
}

// watchedRows tells the watcher that a result is still arriving.
type watchedRows struct {
	rows
	call *connwatch.Call
}

func (r watchedRows) Next() bool {
	r.call.Waiting()
	defer r.call.Processing()
	return r.rows.Next()
}

// pools is the store's two pools as one connwatch.Pool.
type pools struct{ main, spare *pgxpool.Pool }

func (p pools) Acquire(ctx context.Context) (*pooledConn, error) {
	if ctx.Value(sparePoolKey{}) != nil {
		return acquire(ctx, p.spare)
	}
	return acquire(ctx, p.main)
}

func (p pools) AcquireUrgent(ctx context.Context) (*pooledConn, error) { return acquire(ctx, p.spare) }

// AcquireProbe opens a new connection. It creates a pool for that connection, so that the
// connection hooks of the caller's pool run.
func (p pools) AcquireProbe(ctx context.Context) (*pooledConn, error) {
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), p.spare.Config())
	if err != nil {
		return nil, err
	}
	c, err := acquire(ctx, pool)
	if err != nil {
		pool.Close()
		return nil, err
	}
	c.privatePool = pool
	return c, nil
}

func (p pools) Full() bool {
	stat := p.main.Stat()
	return stat.AcquiredConns() >= stat.MaxConns()
}

func (p pools) HasIdle(ctx context.Context) bool {
	return ctx.Value(sparePoolKey{}) == nil && p.main.Stat().IdleConns() > 0 ||
		connwatch.IsUrgent(ctx) && p.spare.Stat().IdleConns() > 0
}

func (pools) HasIdleForProbe() bool { return false }

// DiscardIdle does not reset the pools, which would also close the connections that are in use
// or being made.
func (p pools) DiscardIdle(keep func(key any) bool) {
	// A hook of the caller's pool may run a query on each connection.
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for _, conn := range append(p.main.AcquireAllIdle(ctx), p.spare.AcquireAllIdle(ctx)...) {
		c := pooledConn{Conn: conn}
		c.Release(!keep(c.Key()))
	}
}

func (p pools) Reset() {
	p.main.Reset()
	p.spare.Reset()
}

type pooledConn struct {
	*pgxpool.Conn
	// privatePool, if set, is a pool that was made for this connection alone.
	privatePool *pgxpool.Pool
}

func acquire(ctx context.Context, pool *pgxpool.Pool) (*pooledConn, error) {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &pooledConn{Conn: conn}, nil
}

func (c *pooledConn) Key() any { return c.Conn.Conn() }

func (c *pooledConn) Query(ctx context.Context, sql string, scan func(connwatch.Row) error) error {
	rows, err := c.Conn.Query(ctx, sql, pgx.QueryExecModeExec)
	if err != nil {
		return err
	}
	defer rows.Close()
	return statement{scan: func(r row) error { return scan(r) }}.scanAll(rows)
}

func (c *pooledConn) Release(discard bool) (closed bool) {
	conn := c.Conn.Conn()
	// The pool would close a connection that is busy or in a transaction, as after a ROLLBACK
	// whose context had ended. The watcher must learn of that.
	if discard || conn.PgConn().IsBusy() || conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		_ = conn.Close(ctx)
		cancel()
	}
	if closed = conn.IsClosed(); closed {
		limitCloseTime(conn)
	}
	if c.Conn.Release(); c.privatePool != nil {
		c.privatePool.Close()
	}
	return closed
}

const closeTimeout = time.Second

// limitCloseTime limits how long closing an interrupted connection may take. pgx would
// wait 15 seconds for an unresponsive server to close its end, and keep the pool's slot
// meanwhile.
func limitCloseTime(conn *pgx.Conn) {
	select {
	case <-conn.PgConn().CleanupDone():
	default:
		socket := conn.PgConn().Conn()
		time.AfterFunc(closeTimeout, func() { closeSocket(socket) })
	}
}

// closeSocket closes the underlying socket, because closing a TLS connection can block
// while it sends its close alert.
func closeSocket(socket net.Conn) {
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close()
}
