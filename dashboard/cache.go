package dashboard

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/oneq-go/queue"
)

// maxAge is how long all viewers share one answer of the store. The script asks as often.
const maxAge = 2 * time.Second

// longestLoading is how long a page says that it is loading, before it says that the store is not answering.
const longestLoading = 10 * time.Second

// result is the last answer of the store, with the error of the last try.
type result[T any] struct {
	Value T
	// At is when the read of Value began, and zero if there is none.
	At  time.Time
	Err error
	// Late says that a newer read is under way, and has taken longer than a page waits.
	Late bool
	// Overdue says that this read has also taken longer than longestLoading.
	Overdue bool
}

// policy says how one kind of read may load the store.
type policy struct {
	// size is how many results to keep.
	size int
	// A page waits until a read has run for patience. The read then goes on until timeout.
	patience, timeout time.Duration
	// slots limits the reads that run at once.
	slots chan struct{}
	// throttled spaces slow reads out, to take about a tenth of the time.
	throttled bool
	// impatient makes a page not wait at all if the read before took longer than patience.
	impatient bool
}

// cache shares one kind of read between viewers. Only a request starts a read.
type cache[K comparable, T any] struct {
	policy
	loader *loader
	cells  *lru.Cache[K, *cell[T]]
	// load also gets the value before, or the zero value.
	load func(ctx context.Context, key K, last T) (T, error)
}

type cell[T any] struct {
	mu sync.Mutex
	result[T]
	began time.Time
	// slow says that the last read took longer than patience.
	slow bool
	// The next read starts once due has passed, and never before rested.
	due, rested time.Time
	// loading is closed when the read under way ends, and nil if there is none.
	loading chan struct{}
}

func newCache[K comparable, T any](l *loader, p policy, load func(context.Context, K, T) (T, error)) *cache[K, T] {
	cells, _ := lru.New[K, *cell[T]](p.size) // It fails only if the size is not positive.
	return &cache[K, T]{policy: p, loader: l, cells: cells, load: load}
}

// refresh starts a read if one is due, and does not wait for it.
func (c *cache[K, T]) refresh(key K) *cell[T] {
	e, found := c.cells.Get(key)
	if !found {
		e = &cell[T]{}
		if other, raced, _ := c.cells.PeekOrAdd(key, e); raced {
			e = other
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if now := time.Now(); e.loading == nil && !now.Before(e.due) && !now.Before(e.rested) {
		last := e.result
		if c.loader.start(func(ctx context.Context) { c.read(ctx, key, e, last) }) {
			e.began, e.due, e.loading = now, now.Add(maxAge), make(chan struct{})
		} else {
			e.Err = queue.ErrClosed
		}
	}
	return e
}

func (c *cache[K, T]) read(ctx context.Context, key K, e *cell[T], last result[T]) {
	c.slots <- struct{}{}
	at := time.Now()
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	value, err := c.load(limited, key, last.Value)
	cancel()
	<-c.slots
	if isOutage(err) && last.Err == nil && ctx.Err() == nil {
		c.loader.logger.WarnContext(ctx, "oneq: the dashboard cannot read the store", "error", err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	// The time includes the wait for a slot, so that many quick reads are spaced out too.
	rest := time.Since(e.began)
	e.slow = rest > c.patience
	switch {
	case err == nil:
		e.result, rest = result[T]{Value: value, At: at}, min(9*rest, max(time.Minute, rest))
	case isOutage(err):
		// The time that a failure took is mostly that of the outage, and says little about the load.
		e.Err, rest = err, min(rest, maxAge)
	default:
		e.result = result[T]{Err: err}
	}
	if c.throttled {
		e.rested = time.Now().Add(rest)
	}
	close(e.loading)
	e.loading = nil
}

// get returns a recent result, or the last one if the store is slow.
func (c *cache[K, T]) get(ctx context.Context, key K) result[T] {
	return c.await(ctx, c.refresh(key))
}

func (c *cache[K, T]) await(ctx context.Context, e *cell[T]) result[T] {
	e.mu.Lock()
	loading, deadline := e.loading, e.began.Add(c.patience)
	if c.impatient && e.slow {
		deadline = e.began
	}
	e.mu.Unlock()
	if loading != nil {
		select {
		case <-loading:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	res := e.result
	res.Late = loading != nil && e.loading == loading
	res.Overdue = res.Late && time.Since(e.began) > longestLoading
	return res
}

// expire makes a read due, and keeps the last result.
func (c *cache[K, T]) expire(key K) {
	if e, found := c.cells.Peek(key); found {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.due = time.Time{}
	}
}

// use returns a result's value, or the reason that it has none. If the value is outdated because
// the store is failing, the page says so.
func use[T any](r *request, res result[T]) (T, error) {
	if res.At.IsZero() {
		if res.Overdue || r.frame.Stale {
			return res.Value, cmp.Or(res.Err, errNoAnswer)
		}
		return res.Value, cmp.Or(res.Err, errLoading)
	}
	if res.Err != nil || res.Late {
		r.frame.Stale = true
	}
	return res.Value, nil
}

// loader runs reads in the background, since a read outlives the request that started it.
type loader struct {
	logger  *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex
	running sync.WaitGroup
}

func newLoader(logger *slog.Logger) *loader {
	ctx, cancel := context.WithCancel(context.Background())
	return &loader{logger: logger, ctx: ctx, cancel: cancel}
}

// start returns false after close.
func (l *loader) start(read func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.running.Go(func() { read(l.ctx) })
	return true
}

func (l *loader) close() {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.running.Wait()
}
