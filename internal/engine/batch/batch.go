// Package batch groups concurrent calls. The first call for a key runs at once,
// and those that arrive while it runs go together as the next batch. No call
// waits for company, so a lone caller pays nothing.
package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/limits"
)

const (
	// A batch that keeps others waiting for stallAfter, on a row lock or a dead
	// connection, stops holding its lane. At most maxStalled do so at once,
	// which bounds memory and connections when the whole store stalls.
	stallAfter = time.Second
	maxStalled = 3
	// Grace is how long work that must not be cut short outlives its callers.
	Grace = 5 * time.Second
	// A call of bulkLen items or bulkBytes has paid for its round trip already, and
	// gains more from the store's other cores. Such calls spread over bulkLanes.
	bulkLen, bulkBytes = 64, 256 << 10
	bulkLanes          = 8
	// maxYields bounds the turns that a batch gives to callers on their way in.
	maxYields = 64
)

// Crew is what the groups of one client share.
type Crew struct {
	goroutines sync.WaitGroup
	// waking counts the likely callers who are ready to run and have not yet.
	waking atomic.Int64
}

// Wait returns once no batch is running. No call may be under way.
func (c *Crew) Wait() { c.goroutines.Wait() }

// Yield lets the callers of a batch that just ended run first. They tend to call
// again at once, and without this the batches alternate between one call and all
// the others, which doubles the round trips.
func (c *Crew) Yield() {
	for i := 0; i < maxYields && c.waking.Load() > 0; i++ {
		runtime.Gosched()
	}
}

// Expect tells Yield of n new goroutines that are likely to call. Each must call Started.
func (c *Crew) Expect(n int) { c.waking.Add(int64(n)) }

// Started is the first act of a goroutine that Expect counted.
func (c *Crew) Started() { c.waking.Add(-1) }

// Size is what a call adds to a batch, which stays within the contract's limits.
type Size struct {
	Len, Bytes int
}

// Call is one caller's part of a batch.
type Call[In, Out any] struct {
	In  In
	Out Out
	Err error

	ctx  context.Context
	size Size
	done chan struct{}

	// Guarded by Group.mu.
	flight         *flight
	left, finished bool
}

// Group batches the calls that have the same key.
type Group[K comparable, In, Out any] struct {
	Crew *Crew
	// Run sets Out or Err in each call. Its context ends once every caller has left.
	Run func(ctx context.Context, key K, calls []*Call[In, Out])
	// Clone, if set, copies an input that its caller may change after leaving.
	Clone func(In) In
	// Undo, if set, gets the results of the callers who left. Run then has
	// Grace to finish after the last one, so that its results are known.
	Undo func(ctx context.Context, key K, outs []Out)

	mu    sync.Mutex
	lanes map[laneID[K]]*lane[K, In, Out]
	// undoing holds for each key the lane that a caller last left with work to undo.
	undoing map[K]*lane[K, In, Out]
}

// laneID numbers a key's lanes: zero for small calls, and from one for bulk.
type laneID[K comparable] struct {
	key K
	n   int
}

// lane runs one batch after another. It exists only while it has work.
type lane[K comparable, In, Out any] struct {
	id    laneID[K]
	queue []*Call[In, Out]
	// lead is the flight that the queue waits for.
	lead    *flight
	stalled int
	// deserted counts the callers who left and whose work is not yet undone.
	deserted int
}

// flight is one run of a batch.
type flight struct {
	callers  int
	deserted int
	cancel   context.CancelFunc
	stall    *time.Timer
	grace    *time.Timer
}

// Do runs one call, alone or in a batch, and returns its own outcome.
func (g *Group[K, In, Out]) Do(ctx context.Context, key K, in In, size Size) (Out, error) {
	c := &Call[In, Out]{In: in, ctx: ctx, size: size}
	mayLeave := ctx.Done() != nil
	if (g.Undo == nil || !mayLeave) && g.Crew.waking.Load() == 0 && g.runAlone(key, c) {
		return c.Out, c.Err
	}
	if mayLeave && g.Clone != nil {
		c.In = g.Clone(in)
	}
	c.done = make(chan struct{})
	g.mu.Lock()
	l := g.lane(key, c.size)
	l.queue = append(l.queue, c)
	g.advance(l)
	g.mu.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		if g.leave(l, c) {
			var none Out
			return none, ctx.Err()
		}
	}
	g.Crew.waking.Add(-1)
	return c.Out, c.Err
}

// lane chooses where a call goes. A caller who left may call again at once, and
// must not get ahead of the undoing.
func (g *Group[K, In, Out]) lane(key K, size Size) *lane[K, In, Out] {
	if l := g.undoing[key]; l != nil {
		return l
	}
	first, last := 0, 0
	if size.Len >= bulkLen || size.Bytes >= bulkBytes {
		first, last = 1, bulkLanes
	}
	var best *lane[K, In, Out]
	for n := first; n <= last; n++ {
		id := laneID[K]{key, n}
		l := g.lanes[id]
		if l == nil {
			if g.lanes == nil {
				g.lanes, g.undoing = map[laneID[K]]*lane[K, In, Out]{}, map[K]*lane[K, In, Out]{}
			}
			l = &lane[K, In, Out]{id: id}
			g.lanes[id] = l
			return l
		}
		if best == nil || len(l.queue) < len(best.queue) {
			best = l
		}
	}
	return best
}

// runAlone runs a call on its caller's goroutine if its lane is free.
func (g *Group[K, In, Out]) runAlone(key K, c *Call[In, Out]) bool {
	g.mu.Lock()
	l := g.lane(key, c.size)
	if l.lead != nil {
		g.mu.Unlock()
		return false
	}
	f := &flight{}
	l.lead = f
	g.mu.Unlock()
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.land(l, f)
	}()
	g.Run(c.ctx, key, []*Call[In, Out]{c})
	return true
}

// advance sees to it that queued calls will run, and forgets an idle lane.
func (g *Group[K, In, Out]) advance(l *lane[K, In, Out]) {
	switch f := l.lead; {
	case len(l.queue) == 0:
		if f == nil && l.stalled == 0 {
			delete(g.lanes, l.id)
		}
	case f == nil:
		l.lead = &flight{}
		g.Crew.goroutines.Add(1)
		go g.drain(l, l.lead)
	case f.stall == nil && l.stalled < maxStalled:
		f.stall = time.AfterFunc(stallAfter, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if l.lead == f {
				l.lead = nil
				l.stalled++
				g.advance(l)
			}
		})
	}
}

// land ends a flight.
func (g *Group[K, In, Out]) land(l *lane[K, In, Out], f *flight) {
	f.stopTimers()
	if l.lead == f {
		l.lead = nil
	} else {
		l.stalled--
	}
	g.advance(l)
}

func (f *flight) stopTimers() {
	for _, t := range []*time.Timer{f.stall, f.grace} {
		if t != nil {
			t.Stop()
		}
	}
}

// drain runs batches for as long as it leads the lane and calls are queued.
func (g *Group[K, In, Out]) drain(l *lane[K, In, Out], f *flight) {
	defer g.Crew.goroutines.Done()
	for {
		g.Crew.Yield()
		g.fly(l, f)
		g.mu.Lock()
		if l.deserted -= f.deserted; l.deserted == 0 && g.undoing[l.id.key] == l {
			delete(g.undoing, l.id.key)
		}
		if l.lead != f || len(l.queue) == 0 {
			g.land(l, f)
			g.mu.Unlock()
			return
		}
		f.stopTimers()
		f = &flight{}
		l.lead = f
		g.mu.Unlock()
	}
}

// fly runs the calls at the head of the queue as one batch.
func (g *Group[K, In, Out]) fly(l *lane[K, In, Out], f *flight) {
	g.mu.Lock()
	calls := l.take(f)
	if len(calls) == 0 {
		g.mu.Unlock()
		return
	}
	detached := sharedContext(calls)
	ctx, cancel := context.WithCancel(detached)
	defer cancel()
	f.callers, f.cancel = len(calls), cancel
	g.advance(l)
	g.mu.Unlock()

	g.Run(ctx, l.id.key, calls)

	if unclaimed := g.deliver(calls); len(unclaimed) > 0 {
		ctx, cancel := context.WithTimeout(detached, Grace)
		defer cancel()
		g.Undo(ctx, l.id.key, unclaimed)
	}
}

// take removes from the queue as many calls as fit in one batch.
func (l *lane[K, In, Out]) take(f *flight) []*Call[In, Out] {
	var sum Size
	n := 0
	for _, c := range l.queue {
		sum.Len += c.size.Len
		sum.Bytes += c.size.Bytes
		if n > 0 && (sum.Len > limits.BatchLen || sum.Bytes > limits.BatchBytes) {
			break
		}
		c.flight = f
		n++
	}
	calls := slices.Clone(l.queue[:n])
	l.queue = slices.Delete(l.queue, 0, n)
	return calls
}

// deliver hands out the outcomes, and returns those that need undoing.
func (g *Group[K, In, Out]) deliver(calls []*Call[In, Out]) (unclaimed []Out) {
	stayed := calls[:0]
	g.mu.Lock()
	for _, c := range calls {
		switch {
		case !c.left:
			c.finished = true
			stayed = append(stayed, c)
		case g.Undo != nil && c.Err == nil:
			unclaimed = append(unclaimed, c.Out)
		}
	}
	g.Crew.waking.Add(int64(len(stayed)))
	g.mu.Unlock()
	for _, c := range stayed {
		close(c.done)
	}
	return unclaimed
}

// leave withdraws a call whose context ended, unless its outcome is there already.
func (g *Group[K, In, Out]) leave(l *lane[K, In, Out], c *Call[In, Out]) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.finished {
		return false
	}
	c.left = true
	f := c.flight
	if f == nil {
		i := slices.Index(l.queue, c)
		l.queue = slices.Delete(l.queue, i, i+1)
		return true
	}
	if g.Undo != nil {
		f.deserted++
		l.deserted++
		g.undoing[l.id.key] = l
	}
	if f.callers--; f.callers == 0 {
		if g.Undo == nil {
			f.cancel()
		} else {
			f.grace = time.AfterFunc(Grace, f.cancel)
		}
	}
	return true
}
