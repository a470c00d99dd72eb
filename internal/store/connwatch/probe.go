package connwatch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ConnectTimeout is how long a new connection gets for each host, unless the URL says otherwise.
const ConnectTimeout = 10 * time.Second

var errUnreachable = errors.New("cannot reach the server")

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
func (w *Watcher[C]) sessions(ctx context.Context) ([]session, error) {
	asked := time.Now()
	select {
	case w.probing <- struct{}{}:
		defer func() { <-w.probing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if w.lastProbe.endedAt.Before(asked) {
		sessions, err := w.listSessions(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		w.lastProbe = probe{sessions, err, time.Now()}
	}
	return w.lastProbe.sessions, w.lastProbe.err
}

func (w *Watcher[C]) listSessions(ctx context.Context) (others []session, err error) {
	sawItself := false
	err = w.query(ctx, func(ctx context.Context, conn C) error {
		others = nil
		return conn.Query(ctx, w.Server.Sessions, func(r Row) error {
			var id, doing string
			var own bool
			var seconds float64
			if err := r.Scan(&id, &own, &doing, &seconds); err != nil {
				return err
			}
			if !own {
				others = append(others, session{id, activity(doing), time.Duration(seconds * float64(time.Second))})
				return nil
			}
			sawItself = true
			w.mu.Lock()
			defer w.mu.Unlock()
			w.noteSession(conn.Key(), id)
			return nil
		})
	})
	if err == nil && !sawItself {
		err = errors.New("the server does not list its sessions")
	}
	return others, err
}

func (w *Watcher[C]) endSession(id string) error {
	digits, _, _ := strings.Cut(id, "/")
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return err
	}
	w.probing <- struct{}{}
	defer func() { <-w.probing }()
	return w.query(w.life, func(ctx context.Context, conn C) error {
		return conn.Query(ctx, w.Server.End(number), func(Row) error { return nil })
	})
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
		if ctx.Err() == nil && !w.Server.Answered(err) {
			// The cause may be a timeout of the client's own, which must not pass for the caller's.
			err = fmt.Errorf("%w: %s", errUnreachable, err.Error())
		}
		return err
	}
	_, err = within(ctx, limit, func(ctx context.Context) (struct{}, error) { return struct{}{}, query(ctx, conn) })
	conn.Release(err != nil && !w.Server.Answered(err))
	return err
}
