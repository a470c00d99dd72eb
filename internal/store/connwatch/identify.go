package connwatch

import (
	"cmp"
	"context"
	"time"
)

// identity says which of the server's sessions a connection leads to.
type identity struct {
	session   string
	checkedAt time.Time
	// usedAt is when a call last left the connection in working order.
	usedAt time.Time
}

// identify learns the connection's session, and whether its server has been demoted.
// A client that only waits for messages makes no write that would tell it so.
func (w *Watcher[C]) identify(ctx context.Context, conn C, call *Call) error {
	var session string
	var readOnly bool
	err := conn.Query(ctx, w.Server.Identify, func(r Row) error { return r.Scan(&session, &readOnly) })
	if err != nil && w.Server.Answered(err) {
		// A server that hides its sessions can still hold a queue.
		err = conn.Query(ctx, "SELECT 1", func(Row) error { return nil })
	}
	if err != nil {
		return err
	}
	if readOnly && w.noteReadOnly() {
		return errDemoted
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.readOnly && !readOnly {
		w.readOnly = false
		w.Logger.InfoContext(ctx, "oneq: connected to a server that accepts writes again")
	}
	if before, ok := w.known[call.key]; ok && before.session != "" && session != "" && before.session != session {
		w.Multiplexed = true
	}
	// If the server failed to name the session this time, it is still the one that it was.
	call.session, call.identifying = cmp.Or(session, call.session), false
	w.known[call.key] = identity{session: call.session, checkedAt: time.Now()}
	return nil
}

// isDirect reports whether each connection is known to have a session of its own.
func (w *Watcher[C]) isDirect(ctx context.Context) bool {
	w.mu.Lock()
	direct, multiplexed := w.direct, w.Multiplexed
	w.mu.Unlock()
	if direct || multiplexed {
		return !multiplexed
	}
	err := w.exclusively(ctx, func() error {
		return w.query(ctx, func(first probeConn) error {
			return w.tryQuery(ctx, first.limit, func(second probeConn) (err error) {
				direct, err = w.keepOwnSessions(ctx, first, second)
				return err
			})
		})
	})
	if err != nil {
		if ctx.Err() == nil {
			w.warn("oneq: cannot tell whether a pooler is in use, and ends no session until that is known", "error", err)
		}
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.direct, w.Multiplexed = direct, !direct
	return direct
}

// keepOwnSessions asks two connections for their sessions several times. A pooler
// gives both the same session, or one of them several, whichever order it goes by.
func (w *Watcher[C]) keepOwnSessions(ctx context.Context, conns ...probeConn) (bool, error) {
	var seen [2]string
	for _, i := range []int{0, 0, 1, 0, 1, 1, 0} {
		var session string
		if err := conns[i].Query(ctx, w.Server.Identify, func(r Row) error { return r.Scan(&session, new(bool)) }); err != nil {
			return false, err
		}
		if seen[i] != "" && seen[i] != session {
			return false, nil
		}
		seen[i] = session
	}
	return seen[0] != seen[1], nil
}

// noteReadOnly logs that the server is read-only, and reports whether to replace the
// connections now. That happens at most once a Timeout, so that a client that is meant to
// read from a standby can still work.
func (w *Watcher[C]) noteReadOnly() (replace bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.readOnly {
		w.readOnly = true
		w.Logger.Warn("oneq: the server is read-only, as after a failover; reconnecting until one accepts writes")
	}
	if replace = time.Since(w.replacedAt) > w.Timeout; replace {
		w.replacedAt = time.Now()
	}
	return replace
}
