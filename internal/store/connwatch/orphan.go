package connwatch

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// orphanGrace is how long the server gets to end a session by itself.
	orphanGrace = 2 * clockSlack
	// orphanLife is how long a session is worth ending. After that the server's own timeouts must do.
	orphanLife = 10 * time.Minute
)

// orphan is a call whose connection was closed. Its session may live on, with its locks.
type orphan struct {
	*Call
	silent   bool
	closedAt time.Time

	// The rest is guarded by Watcher.mu.

	// dueAt is when to look for the session next.
	dueAt time.Time
	// missing says that the last list of sessions lacked it, and done that it needs no more looks.
	missing, done bool
}

// dueOrphans forgets the orphans that need no more looks, and returns those that need one now.
// The caller holds w.mu.
func (w *Watcher[C]) dueOrphans() (due []*orphan) {
	w.orphans = slices.DeleteFunc(w.orphans, func(o *orphan) bool {
		return o.done || w.Multiplexed || time.Since(o.closedAt) > max(orphanLife, 2*w.Timeout)
	})
	for _, o := range w.orphans {
		if !time.Now().Before(o.dueAt) {
			due = append(due, o)
		}
	}
	return due
}

// lingers reports whether a session is the orphan's, and may hold its locks. A transaction
// that began after the close is another client's, to which a pooler has given the session.
func (w *Watcher[C]) lingers(o *orphan, s session) bool {
	if w.Server.AgesTransactions && s.age < s.askedAt.Sub(o.closedAt)-clockSlack {
		return false
	}
	return s.id == o.session && s.age <= time.Since(o.start)+clockSlack
}

func (w *Watcher[C]) lingering(orphans []*orphan, sessions []session) []*orphan {
	return slices.DeleteFunc(slices.Clone(orphans), func(o *orphan) bool {
		return !slices.ContainsFunc(sessions, func(s session) bool { return w.lingers(o, s) })
	})
}

// endOrphans ends the sessions that outlived their connections. If the server cannot be
// asked, the orphans stay for the next check.
func (w *Watcher[C]) endOrphans(ctx context.Context, orphans []*orphan) {
	sessions, err := w.sessions(ctx)
	if err != nil && !errors.Is(err, errNoSessions) {
		return
	}
	if len(w.lingering(orphans, sessions)) > 0 && (!w.isDirect(ctx) || !w.endLingering(ctx, orphans)) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range orphans {
		o.dueAt = time.Now().Add(max(w.Timeout, orphanGrace))
		if i := slices.IndexFunc(sessions, func(s session) bool { return s.id == o.session }); i >= 0 {
			o.missing, o.done = false, !w.lingers(o, sessions[i])
		} else if err == nil {
			// One list is no proof. A server does not take it from a snapshot, and may leave
			// out a session whose state another thread is changing.
			o.missing, o.done = true, o.missing
		}
	}
}

// endLingering looks for the sessions and ends them on one connection, since the next might lead
// to another server. It reports whether it succeeded.
func (w *Watcher[C]) endLingering(ctx context.Context, orphans []*orphan) bool {
	err := w.exclusively(ctx, func() error {
		return w.query(ctx, func(conn probeConn) error {
			sessions, err := w.listSessions(ctx, conn)
			for _, o := range w.lingering(orphans, sessions) {
				err = errors.Join(err, w.endSession(ctx, conn, o.session))
			}
			return err
		})
	})
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		w.warn("oneq: cannot end the session of a closed connection, which may hold locks", "error", err)
	}
	return err == nil
}

// endLastOrphans makes one more try for the orphans that the server is unlikely to end by
// itself, unless it was last found unreachable. The Watcher's goroutines have ended.
func (w *Watcher[C]) endLastOrphans() {
	w.mu.Lock()
	orphans := slices.DeleteFunc(w.orphans, func(o *orphan) bool {
		return o.done || o.missing || w.Multiplexed || !o.silent && time.Since(o.closedAt) < orphanGrace
	})
	w.orphans = nil
	w.mu.Unlock()
	if len(orphans) == 0 || errors.Is(w.lastProbe.err, errUnreachable) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(orphans[0].caller), ConnectTimeout)
	defer cancel()
	w.endOrphans(ctx, orphans)
}

func (w *Watcher[C]) endSession(ctx context.Context, conn probeConn, id string) error {
	digits, _, _ := strings.Cut(id, "/")
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return err
	}
	w.Logger.InfoContext(ctx, "oneq: ending a session that outlived its connection", "session", number)
	return conn.Query(ctx, w.Server.End(number), func(Row) error { return nil })
}
