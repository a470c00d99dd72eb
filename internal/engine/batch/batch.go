// Package batch combines concurrent calls into batches. The first call for a key runs at
// once, and those that arrive while it runs form the next batch. No call waits for others
// to arrive, so a lone caller pays nothing.
package batch

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// A batch that has kept later calls waiting for stallAfter, on a lock or a dead
	// connection, counts as stalled, and the next batch starts beside it. A lane has at
	// most maxStalled of them, which bounds memory and connections if the whole store stalls.
	stallAfter = time.Second
	maxStalled = 3
	// Grace is how long work that should not be interrupted may go on after its callers have left.
	Grace = 5 * time.Second
)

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

	// Guarded by Batcher.mu.
	batch          *batch
	left, finished bool
}

// Batcher batches the calls that have the same key.
type Batcher[K comparable, In, Out any] struct {
	Scheduler *Scheduler
	// Run sets Out or Err in each call. Its context ends once every caller has left.
	Run func(ctx context.Context, key K, calls []*Call[In, Out])
	// Clone, if set, copies an input that its caller may change after leaving.
	Clone func(In) In
	// Undo, if set, gets the results of the callers who left. Run then has
	// Grace to finish after the last one, so that its results are known.
	Undo func(ctx context.Context, key K, outs []Out)
	// Parallel, if set, reports whether many small calls with this key should form two batches
	// that run at once, so that one is prepared and executed while the other commits.
	Parallel func(K) bool

	mu    sync.Mutex
	lanes map[laneID[K]]*lane[K, In, Out]
	// undoing holds, for each key, the lane in which a caller last abandoned work that must be undone.
	undoing map[K]*lane[K, In, Out]
}

// batch is a set of calls that is running.
type batch struct {
	// items is the sum of the calls' lengths, until the calls have their results.
	items     int
	callers   int
	abandoned int
	cancel    context.CancelFunc
	stall     *time.Timer
	grace     *time.Timer
}

// Do runs one call, alone or in a batch, and returns its own outcome.
func (b *Batcher[K, In, Out]) Do(ctx context.Context, key K, in In, size Size) (Out, error) {
	c := &Call[In, Out]{In: in, ctx: ctx, size: size}
	mayLeave := ctx.Done() != nil
	if (b.Undo == nil || !mayLeave) && !b.Scheduler.callersLikely() && b.runAlone(key, c) {
		return c.Out, c.Err
	}
	if mayLeave && b.Clone != nil {
		c.In = b.Clone(in)
	}
	c.done = make(chan struct{})
	b.mu.Lock()
	l := b.lane(key, c.size)
	l.queue = append(l.queue, c)
	l.queued += size.Len
	b.advance(l)
	b.mu.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		if b.leave(l, c) {
			var none Out
			return none, ctx.Err()
		}
	}
	b.Scheduler.Started()
	return c.Out, c.Err
}

// runAlone runs a call on its caller's goroutine if its lane is free.
func (b *Batcher[K, In, Out]) runAlone(key K, c *Call[In, Out]) bool {
	b.mu.Lock()
	l := b.lane(key, c.size)
	if l.current != nil {
		b.mu.Unlock()
		return false
	}
	run := &batch{items: c.size.Len}
	l.current = run
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.finishBatch(l, run)
	}()
	b.Run(c.ctx, key, []*Call[In, Out]{c})
	return true
}

// advance starts a batch or a stall timer for the queued calls, or removes the lane if it is idle.
func (b *Batcher[K, In, Out]) advance(l *lane[K, In, Out]) {
	switch run := l.current; {
	case len(l.queue) == 0:
		if run == nil && l.stalled == 0 {
			delete(b.lanes, l.id)
		}
	case run == nil:
		l.current = &batch{}
		b.Scheduler.goroutines.Add(1)
		go b.drain(l, l.current)
	case run.stall == nil && l.stalled < maxStalled:
		run.stall = time.AfterFunc(stallAfter, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if l.current == run {
				l.current = nil
				l.stalled++
				b.advance(l)
			}
		})
	}
}

// finishBatch takes a batch out of its lane, and lets the next one start.
func (b *Batcher[K, In, Out]) finishBatch(l *lane[K, In, Out], run *batch) {
	run.stopTimers()
	if l.current == run {
		l.current = nil
	} else {
		l.stalled--
	}
	b.advance(l)
}

func (run *batch) stopTimers() {
	for _, t := range []*time.Timer{run.stall, run.grace} {
		if t != nil {
			t.Stop()
		}
	}
}

// drain runs one batch after another, until no call is queued or one of its batches stalls.
func (b *Batcher[K, In, Out]) drain(l *lane[K, In, Out], run *batch) {
	defer b.Scheduler.goroutines.Done()
	growStackForDriver()
	for {
		b.Scheduler.Yield()
		b.runBatch(l, run)
		b.mu.Lock()
		if l.abandoned -= run.abandoned; l.abandoned == 0 && b.undoing[l.id.key] == l {
			delete(b.undoing, l.id.key)
		}
		if l.current != run || len(l.queue) == 0 {
			b.finishBatch(l, run)
			b.mu.Unlock()
			return
		}
		run.stopTimers()
		run = &batch{}
		l.current = run
		b.mu.Unlock()
	}
}

// runBatch runs the calls at the head of the queue as one batch.
func (b *Batcher[K, In, Out]) runBatch(l *lane[K, In, Out], run *batch) {
	b.mu.Lock()
	calls := l.take(run)
	if len(calls) == 0 {
		b.mu.Unlock()
		return
	}
	detached := sharedContext(calls)
	ctx, cancel := context.WithCancel(detached)
	defer cancel()
	run.callers, run.cancel = len(calls), cancel
	b.advance(l)
	b.mu.Unlock()

	b.Run(ctx, l.id.key, calls)

	if unclaimed := b.deliver(run, calls); len(unclaimed) > 0 {
		ctx, cancel := context.WithTimeout(detached, Grace)
		defer cancel()
		b.Undo(ctx, l.id.key, unclaimed)
	}
}

// deliver wakes the callers who are still waiting, and returns the results of those who left.
func (b *Batcher[K, In, Out]) deliver(run *batch, calls []*Call[In, Out]) (unclaimed []Out) {
	stayed := calls[:0]
	b.mu.Lock()
	run.items = 0
	for _, c := range calls {
		switch {
		case !c.left:
			c.finished = true
			stayed = append(stayed, c)
		case b.Undo != nil && c.Err == nil:
			unclaimed = append(unclaimed, c.Out)
		}
	}
	b.Scheduler.Expect(len(stayed))
	b.mu.Unlock()
	for _, c := range stayed {
		close(c.done)
	}
	return unclaimed
}

// leave withdraws a call whose context ended. It returns false if the call has finished already.
func (b *Batcher[K, In, Out]) leave(l *lane[K, In, Out], c *Call[In, Out]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.finished {
		return false
	}
	c.left = true
	run := c.batch
	if run == nil {
		i := slices.Index(l.queue, c)
		l.queue = slices.Delete(l.queue, i, i+1)
		l.queued -= c.size.Len
		return true
	}
	if b.Undo != nil {
		run.abandoned++
		l.abandoned++
		b.undoing[l.id.key] = l
	}
	if run.callers--; run.callers == 0 {
		if b.Undo == nil {
			run.cancel()
		} else {
			run.grace = time.AfterFunc(Grace, run.cancel)
		}
	}
	return true
}
