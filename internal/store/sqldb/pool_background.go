package sqldb

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// longestConnect is the most time that a connection gets after its caller has left.
const longestConnect = 2 * time.Minute

// backgroundAcquirer finishes making a connection whose caller has stopped waiting, and leaves
// it in the pool. database/sql would abandon it, so callers with less patience than the server
// needs would keep the server busy and never get a connection.
type backgroundAcquirer struct {
	db      *sql.DB
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	// needed is how long the last connection took, or had taken when it ran out of time.
	needed atomic.Int64
}

func newBackgroundAcquirer(db *sql.DB) *backgroundAcquirer {
	a := &backgroundAcquirer{db: db}
	a.life, a.end = context.WithCancel(context.Background())
	return a
}

func (a *backgroundAcquirer) close() {
	a.end()
	a.running.Wait()
}

func (a *backgroundAcquirer) acquire(ctx context.Context) (*sql.Conn, error) {
	stats := a.db.Stats()
	connects := stats.Idle == 0
	// An urgent call leaves so soon that it would interrupt the ping of an idle connection.
	if isFull(stats) || !connects && !connwatch.IsUrgent(ctx) || ctx.Err() != nil {
		return a.db.Conn(ctx)
	}
	began := time.Now()
	deadline, ok := ctx.Deadline()
	// A handshake that has gone silent keeps a place in the pool, so the limit starts low.
	limit := min(max(connwatch.ConnectTimeout, 2*time.Duration(a.needed.Load())), longestConnect)
	if !ok || connects && deadline.Before(began.Add(limit)) {
		deadline = began.Add(limit)
	}
	type result struct {
		conn *sql.Conn
		err  error
	}
	done := make(chan result)
	a.running.Go(func() {
		detached, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
		defer context.AfterFunc(a.life, cancel)()
		conn, err := a.db.Conn(detached)
		if connects && (err == nil || !time.Now().Before(deadline)) {
			a.needed.Store(int64(time.Since(began)))
		}
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	})
	select {
	case r := <-done:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
