package connwatch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// ConnectTimeout is how long a new connection gets for each host, unless the URL says otherwise.
const ConnectTimeout = 10 * time.Second

var (
	errUnreachable = errors.New("cannot reach the server")
	errNoSessions  = errors.New("the server does not list its sessions")
)

// activity is what a session is doing.
type activity string

const (
	idle    activity = "idle"
	working activity = "working"
	// sending is waiting for the client to take a result, over a slow link or a dead one.
	sending activity = "sending"
)

type session struct {
	id       string
	activity activity
	// age is how long it has been in its present statement, transaction or idleness.
	age time.Duration
	// askedAt is when the server was asked. Its answer may have taken long to arrive.
	askedAt time.Time
}

// probe is the outcome of one look at the server's sessions.
type probe struct {
	sessions []session
	err      error
	endedAt  time.Time
}

// sessions lists the other sessions of this user and database. Callers who ask while
// a probe is under way share its outcome.
func (w *Watcher[C]) sessions(ctx context.Context) (sessions []session, err error) {
	asked := time.Now()
	err = w.exclusively(ctx, func() error {
		if w.lastProbe.endedAt.Before(asked) {
			err := w.query(ctx, func(conn probeConn) (err error) {
				sessions, err = w.listSessions(ctx, conn)
				return err
			})
			if ctx.Err() != nil {
				return ctx.Err()
			}
			w.lastProbe = probe{sessions, err, time.Now()}
		}
		sessions = w.lastProbe.sessions
		return w.lastProbe.err
	})
	return sessions, err
}

// exclusively keeps the Watcher's own queries to one at a time.
func (w *Watcher[C]) exclusively(ctx context.Context, fn func() error) error {
	select {
	case w.probing <- struct{}{}:
		defer func() { <-w.probing }()
		return fn()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Watcher[C]) listSessions(ctx context.Context, conn probeConn) (others []session, err error) {
	sawItself, askedAt := false, time.Now()
	err = conn.Query(ctx, w.Server.Sessions, func(r Row) error {
		var id, doing string
		var own bool
		var seconds float64
		err := r.Scan(&id, &own, &doing, &seconds)
		if sawItself = sawItself || own; !own {
			others = append(others, session{id, activity(doing), time.Duration(seconds * float64(time.Second)), askedAt})
		}
		return err
	})
	if err == nil && !sawItself {
		err = errNoSessions
	}
	if err != nil {
		return nil, err
	}
	return others, nil
}

// probeConn is a connection for the Watcher's own queries, each of which has a time limit.
type probeConn struct {
	conn  Conn
	limit time.Duration
	took  *time.Duration
}

func (c probeConn) Query(ctx context.Context, sql string, scan func(Row) error) error {
	began := time.Now()
	_, err := within(ctx, c.limit, func(ctx context.Context) (struct{}, error) { return struct{}{}, c.conn.Query(ctx, sql, scan) })
	if err == nil {
		*c.took = time.Since(began)
	}
	return err
}

// query runs short queries of the Watcher's own. An idle connection may be silent too, so it
// gets little more time than the server needed before. Then a new one is tried.
func (w *Watcher[C]) query(ctx context.Context, query func(probeConn) error) error {
	if began := time.Now(); w.pool.HasIdleForProbe() {
		err := w.tryQuery(ctx, min(w.interval()+2*w.queryTook, w.connectLimit()), query)
		if err == nil || ctx.Err() != nil || w.Server.Answered(err) || errors.Is(err, errNoSessions) {
			return err
		}
		w.discardUnusedSince(began)
	}
	return w.tryQuery(ctx, w.connectLimit(), query)
}

// connectLimit is how long a new connection may take. A URL may list several hosts, of which
// the first ones drop packets.
func (w *Watcher[C]) connectLimit() time.Duration {
	return max(w.Timeout, ConnectTimeout)*time.Duration(max(1, w.Hosts)) + w.interval()
}

func (w *Watcher[C]) tryQuery(ctx context.Context, limit time.Duration, query func(probeConn) error) error {
	conn, err := within(ctx, limit, w.pool.AcquireProbe)
	if err != nil {
		if _, network := errors.AsType[net.Error](err); ctx.Err() == nil && (network || errors.Is(err, errTimedOut)) && !w.Server.Answered(err) {
			// The cause may be a timeout of the client's own, which must not pass for the caller's.
			err = fmt.Errorf("%w: %s", errUnreachable, err.Error())
		}
		return err
	}
	err = query(probeConn{conn, limit, &w.queryTook})
	conn.Release(err != nil && !w.Server.Answered(err) && !errors.Is(err, errNoSessions))
	return err
}

// within is fn with a time limit, after which it fails with errTimedOut.
func within[T any](ctx context.Context, limit time.Duration, fn func(context.Context) (T, error)) (T, error) {
	deadline := time.Now().Add(limit)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	res, err := fn(limited)
	// A socket's deadline can pass a moment before the context's does.
	if err != nil && ctx.Err() == nil && !time.Now().Before(deadline) {
		return res, errTimedOut
	}
	return res, err
}
