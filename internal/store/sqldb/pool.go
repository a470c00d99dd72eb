package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"log/slog"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// Pool runs work on the connections of a *sql.DB. On a database server, it replaces
// connections that stall or become read-only.
type Pool struct {
	conns conns
	// watcher is nil for SQLite, whose connections cannot stall or fail over.
	watcher *connwatch.Watcher[*conn]
	// Exclusive says that a SQLite connection keeps the file locked while it is open. An extra
	// connection for urgent work would then be useless.
	Exclusive bool
}

// NewPool returns a Pool on db, which may be from [OpenDB]. server is nil for SQLite.
func NewPool(db *sql.DB, server *connwatch.Server, logger *slog.Logger) *Pool {
	p := &Pool{conns: conns{db: db, urgent: make(chan struct{}, maxUrgent)}}
	if server != nil {
		config := connwatch.Config{Timeout: connwatch.DefaultTimeout}
		if own, ok := db.Driver().(ownConnector); ok {
			config = own.config
		}
		config.Server, config.Logger = *server, logger
		p.conns.background = newBackgroundAcquirer(db)
		p.watcher = connwatch.New(p.conns, config)
	}
	return p
}

// Close stops watching the connections, and leaves the *sql.DB open. No call of Do may be
// running.
func (p *Pool) Close() {
	if p.watcher != nil {
		p.watcher.Close()
		p.conns.background.close()
	}
}

// Do runs work on one connection.
func (p *Pool) Do(ctx context.Context, work func(Conn) error) error {
	if p.watcher != nil {
		return p.watcher.Do(ctx, func(watched context.Context, c *conn, call *connwatch.Call) error {
			c.caller, c.watched, c.call = ctx, watched, call
			err := work(c)
			// When a context ends during a statement, pgx closes the connection without
			// reporting that to database/sql.
			c.broken = c.broken || err != nil && watched.Err() != nil
			return err
		})
	}
	acquire := p.conns.Acquire
	if connwatch.IsUrgent(ctx) && !p.Exclusive && p.conns.Full() {
		acquire = p.conns.AcquireUrgent
	}
	c, err := acquire(ctx)
	if err != nil {
		return err
	}
	defer c.Release(false)
	return work(c)
}

// Spare is like Do, for a call in a caller's transaction that needs a second connection. If no
// connection becomes free soon, Spare returns false without running work. Waiting longer could
// deadlock, because every connection may belong to a transaction that is also waiting in
// Spare.
func (p *Pool) Spare(ctx context.Context, work func(Conn) error) (ran bool, err error) {
	limit := time.Second
	switch most := p.conns.db.Stats().MaxOpenConnections; {
	case most == 1:
		return false, nil
	case most == 0:
		return true, p.Do(ctx, work)
	case p.conns.Full():
		limit = 5 * time.Millisecond
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(limit, cancel)
	defer timer.Stop()
	err = p.Do(waiting, func(conn Conn) error {
		if ran = timer.Stop(); !ran {
			return nil
		}
		return work(conn)
	})
	if !ran && waiting.Err() != nil {
		return false, ctx.Err()
	}
	return ran, err
}

// OpenDB opens a pool that the driver owns, and attaches config to it for [NewPool] to find.
func OpenDB(connector sqldriver.Connector, config connwatch.Config) *sql.DB {
	return sql.OpenDB(ownConnector{connector, config})
}

// ownConnector carries a connwatch.Config. It also acts as the pool's Driver, so that NewPool
// can get the config from the *sql.DB alone.
type ownConnector struct {
	sqldriver.Connector
	config connwatch.Config
}

func (o ownConnector) Driver() sqldriver.Driver { return o }

func (o ownConnector) Open(name string) (sqldriver.Conn, error) {
	return o.Connector.Driver().Open(name)
}

// maxUrgent is the most connections that urgent calls open past the pool's limit.
const maxUrgent = 2

// conns adapts a *sql.DB to the interface connwatch.Pool.
type conns struct {
	db *sql.DB
	// urgent is a semaphore that counts the extra connections that urgent calls hold.
	urgent chan struct{}
	// background is nil for SQLite.
	background *backgroundAcquirer
}

func (p conns) Acquire(ctx context.Context) (*conn, error) {
	acquire := p.db.Conn
	if p.background != nil {
		acquire = p.background.acquire
	}
	c, err := acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{sql: c}, nil
}

func (p conns) AcquireUrgent(ctx context.Context) (*conn, error) {
	select {
	case p.urgent <- struct{}{}:
		return p.acquirePastLimit(ctx, func() { <-p.urgent })
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p conns) AcquireProbe(ctx context.Context) (*conn, error) {
	return p.acquirePastLimit(ctx, func() {})
}

// acquirePastLimit gets a connection even if the pool is full, by raising the pool's limit
// until the connection is released. A *sql.DB offers no other way to do this. Reserving a
// connection instead could deadlock a program that needs its whole pool at once.
func (p conns) acquirePastLimit(ctx context.Context, done func()) (*conn, error) {
	restore := raiseLimit(p.db)
	undo := func() {
		restore()
		done()
	}
	c, err := p.Acquire(ctx)
	if err != nil {
		undo()
		return nil, err
	}
	c.beforeRelease = undo
	return c, nil
}

func (p conns) Full() bool { return isFull(p.db.Stats()) }

func isFull(stats sql.DBStats) bool {
	return stats.MaxOpenConnections > 0 && stats.Idle == 0 && stats.OpenConnections >= stats.MaxOpenConnections
}

func (p conns) HasIdle(context.Context) bool { return p.HasIdleForProbe() }

func (p conns) HasIdleForProbe() bool { return p.db.Stats().Idle > 0 }

func (p conns) DiscardIdle(keep func(key any) bool) { p.discardIdle(500*time.Millisecond, keep) }

func (p conns) Reset() { p.discardIdle(20*time.Millisecond, func(any) bool { return false }) }

// discardIdle acquires all idle connections, and discards those that are not to be kept. The SQL
// driver may ping a connection before handing it out. If that ping stalls, the timeout makes the
// pool close the connection itself.
func (p conns) discardIdle(timeout time.Duration, keep func(key any) bool) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	idle := make([]*sql.Conn, p.db.Stats().Idle)
	var acquiring sync.WaitGroup
	for i := range idle {
		acquiring.Go(func() {
			if p.db.Stats().Idle > 0 {
				idle[i], _ = p.db.Conn(ctx) // after an error there is nothing to discard
			}
		})
	}
	acquiring.Wait()
	for _, acquired := range idle {
		if c := (&conn{sql: acquired}); acquired != nil {
			c.Release(!keep(c.Key()))
		}
	}
}
