package connwatch

import (
	"context"
	"time"
)

// identity says which of the server's sessions a connection leads to.
type identity struct {
	session   string
	checkedAt time.Time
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
	w.noteSession(call.key, session)
	w.known[call.key], call.session = identity{session, time.Now()}, session
	return nil
}

// noteSession watches for signs that sessions are shared between connections.
func (w *Watcher[C]) noteSession(key any, session string) {
	for other, id := range w.known {
		if session != "" && id.session != "" && (other == key) != (id.session == session) {
			w.Multiplexed = true
		}
	}
}

// noteReadOnly reports whether it is time to replace the connections. A client that
// is meant to be on a standby gets a Timeout's use of each set.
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
