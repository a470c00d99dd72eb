package connwatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

const (
	// checksPerTimeout is how often calls are looked at. One is suspect after two checks' silence.
	checksPerTimeout = 5
	// clockSlack covers MySQL's whole seconds.
	clockSlack = 1500 * time.Millisecond
)

func (w *Watcher[C]) interval() time.Duration { return w.Timeout / checksPerTimeout }

// watch checks the calls until there are none.
func (w *Watcher[C]) watch() {
	for wait.For(w.life, w.interval()) == nil {
		suspects, orphans, more := w.due()
		if !more {
			return
		}
		if len(suspects) > 0 {
			w.onBehalfOf(suspects[0], func(ctx context.Context) { w.checkCalls(ctx, suspects) })
		}
		if len(orphans) > 0 {
			w.onBehalfOf(orphans[0].Call, func(ctx context.Context) { w.endOrphans(ctx, orphans) })
		}
	}
}

// onBehalfOf runs fn with the values of a call's context, until the Watcher closes.
func (w *Watcher[C]) onBehalfOf(call *Call, fn func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(call.caller))
	defer cancel()
	defer context.AfterFunc(w.life, cancel)()
	fn(ctx)
}

func (w *Watcher[C]) checkCalls(ctx context.Context, suspects []*Call) {
	sessions, err := w.sessions(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil && !errors.Is(err, errUnreachable) {
		// The server is there, and too busy or unwilling to say more.
		w.warn("oneq: a call is slow, and the server does not say whether it is still running", "error", err)
		return
	}
	if dead := w.judge(suspects, sessions, err == nil && w.isDirect(ctx), err); len(dead) > 0 {
		w.endCalls(dead, err)
	}
}

// due returns the calls that have been silent for a while, and the orphans that the
// server has had time to end by itself.
func (w *Watcher[C]) due() (suspects []*Call, orphans []*orphan, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for call := range w.calls {
		if call.silence() >= 2*w.interval() {
			suspects = append(suspects, call)
		} else {
			call.idleSightings = 0
		}
	}
	maps.DeleteFunc(w.known, func(_ any, id identity) bool { return time.Since(id.checkedAt) > max(orphanLife, w.Timeout) })
	orphans = w.dueOrphans()
	w.watching = len(w.calls)+len(w.orphans) > 0
	return suspects, orphans, w.watching
}

// judge returns the suspects whose connections are dead. unreachable is nil if the
// server has listed its sessions.
func (w *Watcher[C]) judge(suspects []*Call, sessions []session, direct bool, unreachable error) (dead []*Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, call := range suspects {
		if _, running := w.calls[call]; !running {
			continue
		}
		limit := w.Timeout
		switch doing := w.activityOf(call, sessions, direct); {
		case doing == working:
			call.workingAt, call.idleSightings = time.Now(), 0
			continue
		case doing == sending || unreachable != nil:
			limit *= 2
		}
		// Require two sightings. After only one, the reply may simply have been on its way.
		if call.idleSightings++; call.idleSightings >= 2 && call.silence() >= limit {
			dead = append(dead, call)
		}
	}
	return dead
}

// activityOf says what the call's session is doing. Behind a pooler that may be any
// session that has been busy for a while, since some time after the call began.
func (w *Watcher[C]) activityOf(call *Call, sessions []session, direct bool) activity {
	if direct && call.identifying && call.session == "" && call.sinceHeard() > w.connectLimit() {
		// The first query waits for no lock, so the sessions that are busy for so long are others'.
		return idle
	}
	doing := idle
	for _, s := range sessions {
		ours := s.id == call.session
		if !direct || call.session == "" {
			ours = s.age <= time.Since(call.start)+clockSlack && s.age >= w.interval()/2
		}
		if ours && s.activity != idle && doing != working {
			doing = s.activity
		}
	}
	return doing
}

func (w *Watcher[C]) endCalls(dead []*Call, unreachable error) {
	cause := fmt.Errorf("%w: nothing came for stall_timeout (%v), and the server is not running the statement", ErrSilent, w.Timeout)
	if unreachable != nil {
		cause = fmt.Errorf("%w: %s", ErrSilent, unreachable.Error())
	}
	w.Logger.Warn("oneq: closing silent connections, and the idle ones with them", "connections", len(dead), "error", cause)
	w.discardUnusedSince(time.Now().Add(-w.Timeout / 2))
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, call := range dead {
		// A call that has ended meanwhile may have passed its connection on.
		if _, running := w.calls[call]; running {
			call.cancel(cause)
			if interrupt := call.interrupt.Load(); interrupt != nil {
				(*interrupt)()
			}
		}
	}
}
