package engine

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/schedule"
	"github.com/oneq-go/queue/internal/engine/settings"
)

// A change of settings takes effect within two seconds. The driver's answer may be
// driverMaxAge old, and a client uses it for up to maxViewAge more.
const (
	driverMaxAge = 750 * time.Millisecond
	// After refreshViewAfter a Read starts a lookup, and only after maxViewAge does it wait for one.
	refreshViewAfter, maxViewAge = 600 * time.Millisecond, 800 * time.Millisecond
	// A Read waits for a lookup for maxLookupWait, and then goes on with the settings that it
	// knows. If it knows none, it waits until the lookup times out.
	maxLookupWait, lookupTimeout = time.Second, 5 * time.Second
)

// view is a queue's records as a client last saw them. It is never changed.
type view struct {
	settings.Settings
	// at is when the lookup began.
	at time.Time
	// changes is how many changes this client had made by then, and outdated says that it has made more.
	changes  int
	outdated bool
	// ticks has the next tick of each schedule, by the name of its record.
	ticks map[string]tick
	// firstTick is the earliest of them, by this machine's clock, and zero if there is none.
	firstTick    time.Time
	driverUpkeep driver.Upkeep
}

// tick is when a schedule is next due, by the store's clock and by this machine's.
type tick struct {
	version   int64
	next, due time.Time
}

// defaultView stands in for the records of a queue that has none, or whose records are unknown.
var defaultView view

// currentView returns the queue's records, looked up again if they are too old. After a
// failed lookup it returns the last that it knew.
func (q *Queue) currentView(ctx context.Context, st *queueState) *view {
	v := st.view.Load()
	switch {
	case !q.HasRecords():
		return &defaultView
	case v != nil && !v.outdated && time.Since(v.at) < refreshViewAfter:
		return v
	case q.inTx || !q.batches():
		// A store with one writer may answer only inside the caller's transaction.
		q.lookUp(ctx, st)
	default:
		done := q.startLookup(ctx, st)
		if v != nil && !v.outdated && time.Since(v.at) < maxViewAge {
			return v
		}
		var timeout <-chan time.Time
		if v != nil && !v.outdated {
			timeout = time.After(maxLookupWait)
		}
		select {
		case <-done:
		case <-timeout:
			st.keepView()
		case <-ctx.Done():
		}
	}
	if v = st.view.Load(); v == nil {
		return &defaultView
	}
	return v
}

// startLookup starts a lookup unless one is under way, and returns the channel that it closes.
func (q *Queue) startLookup(ctx context.Context, st *queueState) <-chan struct{} {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.lookup == nil {
		done, own := make(chan struct{}), q.alone(q.Name)
		st.lookup = done
		q.background.start(ctx, lookupTimeout, func(ctx context.Context) {
			defer close(done)
			own.lookUp(ctx, st)
			st.mu.Lock()
			defer st.mu.Unlock()
			if st.lookup == done {
				st.lookup = nil
			}
		})
	}
	return st.lookup
}

// keepView makes the last known records count as current, so that a store which cannot
// answer lookups does not delay every Read.
func (st *queueState) keepView() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if v := st.view.Load(); v != nil {
		kept := *v
		kept.at, kept.outdated = time.Now(), false
		st.view.Store(&kept)
	}
}

func (q *Queue) lookUp(ctx context.Context, st *queueState) {
	st.mu.Lock()
	changes, last := st.changes, st.view.Load()
	st.mu.Unlock()
	began := time.Now()
	req := driver.PeekRequest{Queue: q.Name, List: driver.ListRecords, Max: 1, MaxAge: driverMaxAge, Tx: q.tx}
	if last != nil && last.outdated {
		req.MaxAge = 0
	}
	res, err := q.driver.Peek(ctx, req)
	if errors.Is(err, driver.ErrNoQueue) {
		res, err = driver.PeekResult{}, nil
	}
	var v *view
	if err == nil {
		v, err = q.newView(ctx, res, began, last)
	}
	if err != nil {
		// A caller who has left, or who passed a bad transaction, says nothing about the store.
		if !errors.Is(ctx.Err(), context.Canceled) && (!q.inTx || ctx.Err() == nil && !IsRefusal(err)) {
			q.warnSometimes(ctx, q.Name, "oneq: cannot look up a queue's settings, and keeps the last that it knew", err)
			st.keepView()
		}
		return
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if now := st.view.Load(); now == nil || now.changes <= changes {
		v.changes, v.outdated = changes, st.changes != changes
		st.view.Store(v)
	}
}

// newView decodes the result of a lookup that has just ended. last is the view before, or nil.
func (q *Queue) newView(ctx context.Context, res driver.PeekResult, began time.Time, last *view) (v *view, err error) {
	v = &view{at: began, driverUpkeep: res.Upkeep}
	for _, r := range res.Records {
		switch {
		case r.Name == driver.SettingsRecord:
			if v.Settings, err = settings.Decode(r.Value); err != nil {
				return nil, err
			}
		case schedule.IsRecord(r):
			t := q.tickOf(ctx, r, last)
			if v.ticks == nil {
				v.ticks = map[string]tick{}
			}
			if !t.next.IsZero() {
				if t.due = time.Now().Add(t.next.Sub(res.Now)); v.firstTick.IsZero() || t.due.Before(v.firstTick) {
					v.firstTick = t.due
				}
			}
			v.ticks[r.Name] = t
		}
	}
	return v, nil
}

// tickOf decodes a schedule's record unless the last view has. A schedule that cannot tick has no next tick.
func (q *Queue) tickOf(ctx context.Context, r driver.Record, last *view) tick {
	if last != nil && last.ticks[r.Name].version == r.Version {
		return last.ticks[r.Name]
	}
	s, err := schedule.Decode(r)
	if err != nil {
		q.warnSometimes(ctx, q.Name, tickFailed, err)
	}
	if err != nil || s.Moving {
		return tick{version: r.Version}
	}
	return tick{version: r.Version, next: s.Next}
}

// KnownTTL returns the queue's default TTL as this client last saw it, with no I/O.
func (q *Queue) KnownTTL() time.Duration {
	if st := q.states.find(q.Name); st != nil {
		if v := st.view.Load(); v != nil {
			return v.TTL
		}
	}
	return 0
}
