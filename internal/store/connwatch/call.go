package connwatch

import (
	"context"
	"math"
	"sync/atomic"
	"time"
)

// slowestLink is the bytes a second that a request is given to reach the server,
// which sees an idle session until all of it is there.
const slowestLink = 256 << 10

// Call is one use of a connection. Waiting, Processing and Sending accept a nil Call.
type Call struct {
	// caller lends its values to the probes, in case a hook of the pool needs them.
	caller context.Context
	key    any
	start  time.Time
	cancel context.CancelCauseFunc
	// interrupt is what WhenSilent was last given.
	interrupt atomic.Pointer[func()]
	// heard is the time, since start, from which the call's silence counts.
	heard atomic.Int64

	// The rest is guarded by Watcher.mu.
	session string
	// identifying says that the work has not begun, since the connection is being identified.
	identifying bool
	// workingAt is when the server last showed the session at work.
	workingAt time.Time
	// idleSightings counts the times in a row that it did not.
	idleSightings int
}

// Waiting notes that the work starts to wait for the server, as for a result's next row.
func (c *Call) Waiting() { c.Sending("", nil) }

// Processing notes that the work is busy with an answer, and waits for nothing until it
// calls Waiting or Sending. Decoding a large row on an overloaded machine is not silence.
func (c *Call) Processing() {
	if c != nil {
		c.heard.Store(math.MaxInt64 / 2)
	}
}

// Sending notes that a statement is about to be sent.
func (c *Call) Sending(sql string, args []any) {
	if c == nil {
		return
	}
	size := len(sql)
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			size += len(arg)
		case []byte:
			size += len(arg)
		case []string:
			size += totalLen(arg)
		case [][]byte:
			size += totalLen(arg)
		}
	}
	c.heard.Store(int64(time.Since(c.start) + time.Duration(size)*(time.Second/slowestLink)))
}

// WhenSilent sets a function that is called, after the work's context is cancelled, if
// the connection is found to be silent. It is for work that waits under another context.
func (c *Call) WhenSilent(interrupt func()) { c.interrupt.Store(&interrupt) }

func totalLen[T string | []byte](items []T) (n int) {
	for _, item := range items {
		n += len(item)
	}
	return n
}

// silence is how long the call has given no sign of life.
func (c *Call) silence() time.Duration {
	return min(c.sinceHeard(), time.Since(c.workingAt))
}

func (c *Call) sinceHeard() time.Duration { return time.Since(c.start) - time.Duration(c.heard.Load()) }

// begin registers a call, and reports whether its connection was identified recently.
func (w *Watcher[C]) begin(ctx context.Context, key any, cancel context.CancelCauseFunc) (_ *Call, current bool) {
	now := time.Now()
	call := &Call{caller: ctx, key: key, start: now, workingAt: now, cancel: cancel}
	w.mu.Lock()
	defer w.mu.Unlock()
	id := w.known[key]
	current = now.Sub(id.checkedAt) < w.Timeout
	call.session, call.identifying = id.session, !current
	w.calls[call] = struct{}{}
	w.startWatching()
	return call, current
}

func (w *Watcher[C]) finish(call *Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.calls, call)
}

// noteUsed records that a call has left its connection in working order.
func (w *Watcher[C]) noteUsed(call *Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.usedAt = time.Now()
	if id, ok := w.known[call.key]; ok {
		id.usedAt = w.usedAt
		w.known[call.key] = id
	}
}

// noteClosed remembers a closed connection's session, since the server may never hear of the closing.
func (w *Watcher[C]) noteClosed(call *Call, silent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.known, call.key)
	if call.session != "" && !w.Multiplexed {
		now := time.Now()
		w.orphans = append(w.orphans, &orphan{Call: call, silent: silent, closedAt: now, dueAt: now.Add(orphanGrace)})
		w.startWatching()
	}
}

func (w *Watcher[C]) startWatching() {
	if !w.watching {
		w.watching = true
		w.running.Go(w.watch)
	}
}
