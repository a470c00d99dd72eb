package connwatch

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// orphan is a call whose connection was closed. Its session may live on, with its locks.
type orphan struct {
	*Call
	closedAt time.Time
}

// lingers reports whether a session is the orphan's, and may hold its locks. A transaction
// that began after the close is another client's, to which a pooler has given the session.
func (w *Watcher[C]) lingers(o orphan, s session) bool {
	if w.Server.AgesTransactions && s.age < time.Since(o.closedAt)-clockSlack {
		return false
	}
	return s.id == o.session && s.age <= time.Since(o.start)+clockSlack
}

// endOrphans ends the sessions that outlived their connections. If the server cannot be
// asked, the orphans stay for the next check.
func (w *Watcher[C]) endOrphans(ctx context.Context, orphans []orphan) {
	lingering := func(sessions []session) []orphan {
		return slices.DeleteFunc(slices.Clone(orphans), func(o orphan) bool {
			return !slices.ContainsFunc(sessions, func(s session) bool { return w.lingers(o, s) })
		})
	}
	sessions, err := w.sessions(ctx)
	if err != nil && !errors.Is(err, errNoSessions) {
		return
	}
	if len(lingering(sessions)) > 0 {
		if !w.isDirect(ctx) {
			return
		}
		// The same connection looks and ends, since the next might lead to another server.
		err = w.exclusively(ctx, func() error {
			return w.query(ctx, func(ctx context.Context, conn C) error {
				sessions, err := w.listSessions(ctx, conn)
				for _, o := range lingering(sessions) {
					err = errors.Join(err, w.endSession(ctx, conn, o.session))
				}
				return err
			})
		})
		if err != nil && ctx.Err() == nil {
			w.warn("oneq: cannot end the session of a closed connection, which may hold locks", "error", err)
			return
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.orphans = slices.DeleteFunc(w.orphans, func(o orphan) bool { return slices.Contains(orphans, o) })
}

func (w *Watcher[C]) endSession(ctx context.Context, conn C, id string) error {
	digits, _, _ := strings.Cut(id, "/")
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return err
	}
	w.Logger.InfoContext(ctx, "oneq: ending a session that outlived its connection", "session", number)
	return conn.Query(ctx, w.Server.End(number), func(Row) error { return nil })
}
