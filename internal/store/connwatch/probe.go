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
			err := w.query(ctx, func(ctx context.Context, conn C) (err error) {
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

func (w *Watcher[C]) listSessions(ctx context.Context, conn C) (others []session, err error) {
	sawItself := false
	err = conn.Query(ctx, w.Server.Sessions, func(r Row) error {
		var id, doing string
		var own bool
		var seconds float64
		err := r.Scan(&id, &own, &doing, &seconds)
		if sawItself = sawItself || own; !own {
			others = append(others, session{id, activity(doing), time.Duration(seconds * float64(time.Second))})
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

// query runs a short query of the Watcher's own. The first try may get an idle
// connection that is silent too. The second gets a new one.
func (w *Watcher[C]) query(ctx context.Context, query func(context.Context, C) error) error {
	err := w.tryQuery(ctx, w.interval(), query)
	if err == nil || ctx.Err() != nil || w.Server.Answered(err) {
		return err
	}
	w.pool.DiscardIdle()
	// A URL may list several hosts, of which the first ones drop packets.
	return w.tryQuery(ctx, max(w.Timeout, ConnectTimeout)*time.Duration(max(1, w.Hosts))+w.interval(), query)
}

func (w *Watcher[C]) tryQuery(ctx context.Context, limit time.Duration, query func(context.Context, C) error) error {
	conn, err := within(ctx, limit, w.pool.AcquireProbe)
	if err != nil {
		if _, network := errors.AsType[net.Error](err); ctx.Err() == nil && (network || errors.Is(err, errTimedOut)) && !w.Server.Answered(err) {
			// The cause may be a timeout of the client's own, which must not pass for the caller's.
			err = fmt.Errorf("%w: %s", errUnreachable, err.Error())
		}
		return err
	}
	_, err = within(ctx, limit, func(ctx context.Context) (struct{}, error) { return struct{}{}, query(ctx, conn) })
	conn.Release(err != nil && !w.Server.Answered(err))
	return err
}
