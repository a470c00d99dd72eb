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

// is reports whether a session is the orphan's, and still as the call left it. One
// that has changed since may serve another client of a pooler by now.
func (o orphan) is(s session) bool {
	return s.id == o.session && s.age >= time.Since(o.closedAt)-clockSlack && s.age <= time.Since(o.start)+clockSlack
}

// endOrphans ends the sessions that outlived their connections. If the server cannot be
// asked, the orphans stay for the next check.
func (w *Watcher[C]) endOrphans(ctx context.Context, orphans []orphan) {
	lingering := func(sessions []session) []orphan {
		return slices.DeleteFunc(slices.Clone(orphans), func(o orphan) bool { return !slices.ContainsFunc(sessions, o.is) })
	}
	sessions, err := w.sessions(ctx)
	if errors.Is(err, errUnreachable) || ctx.Err() != nil {
		return
	}
	if err == nil && len(lingering(sessions)) > 0 && w.isDirect(ctx) {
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
