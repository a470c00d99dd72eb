// Package poll implements Driver.Watch by asking the store, in one query, which
// of all the waiting queues have a visible message.
package poll

import (
	"context"
	"hash/maphash"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// The pause between polls is restFactor times as long as the last poll took,
	// within these bounds, so that a costly poll leaves the store time for others.
	minPause, maxPause = 250 * time.Millisecond, 600 * time.Millisecond
	restFactor         = 20
	// While a poll takes longer than slowAfter, waiting Reads are woken to look for
	// themselves. Waking more than slowWakes at a time would slow the poll further.
	slowAfter, slowWakes = time.Second, 50
	// timeout gets the poller past a connection that has gone silent.
	timeout = 10 * time.Second
)

// Query returns those of the queues that have a visible message or do not exist.
// It may return others too, at the cost of a Read each. The queues are sorted.
// Calls do not overlap.
type Query func(ctx context.Context, queues []string) (due []string, err error)

// Poller polls while a Read is waiting, and makes no query otherwise.
type Poller struct {
	query  Query
	logger *slog.Logger
	seed   maphash.Seed

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	watches map[*driver.WatchRequest]struct{}
	started bool
}

// New returns a Poller, which the driver closes.
func New(logger *slog.Logger, query Query) *Poller {
	p := &Poller{query: query, logger: logger, seed: maphash.MakeSeed(), watches: map[*driver.WatchRequest]struct{}{}}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// ID is the PollID for an empty ReadResult of the queue.
func (p *Poller) ID(queue string) uint64 { return maphash.String(p.seed, queue) | 1 }

// Watch adds a queue to the poll.
func (p *Poller) Watch(req driver.WatchRequest) driver.WatchResult {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches[&req] = struct{}{}
	if !p.started {
		p.started = true
		p.running.Go(p.run)
	}
	return driver.WatchResult{PollID: p.ID(req.Queue), Stop: func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, &req)
	}}
}

// Close cancels a poll under way, and waits for it.
func (p *Poller) Close() {
	p.end()
	p.running.Wait()
}

// run polls until the last watch has stopped.
func (p *Poller) run() {
	failing := false
	for pause := minPause; wait.For(p.life, pause) == nil && p.stillWatched(); {
		wakes := p.waiting()
		if len(wakes) == 0 {
			continue
		}
		start := time.Now()
		due, err := p.ask(slices.Sorted(maps.Keys(wakes)))
		pause = min(max(minPause, restFactor*time.Since(start)), maxPause)
		switch {
		case p.life.Err() != nil:
			return
		case err != nil:
			if !failing {
				p.logger.Warn("oneq: cannot poll the waiting queues together; each is read by itself until that works again", "error", err)
			}
			p.wake(math.MaxInt)
		case failing:
			p.logger.Info("oneq: polling the waiting queues together again")
		}
		failing = err != nil
		for _, queue := range due {
			for _, wake := range wakes[queue] {
				wake()
			}
		}
	}
}

func (p *Poller) ask(queues []string) (due []string, err error) {
	ctx, cancel := context.WithTimeout(p.life, timeout)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		due, err = p.query(ctx, queues)
	}()
	for {
		select {
		case <-done:
			return due, err
		case <-time.After(slowAfter):
			p.wake(slowWakes)
		}
	}
}

// stillWatched reports whether there is a watch. If not, the next one starts a new goroutine.
func (p *Poller) stillWatched() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = len(p.watches) > 0
	return p.started
}

// waiting returns the Wake functions of each queue on which a Read waits.
func (p *Poller) waiting() map[string][]func() {
	p.mu.Lock()
	watches := slices.Collect(maps.Keys(p.watches))
	p.mu.Unlock()
	wakes := map[string][]func(){}
	for _, w := range watches {
		if w.Waiting == nil || w.Waiting() {
			wakes[w.Queue] = append(wakes[w.Queue], w.Wake)
		}
	}
	return wakes
}

// wake wakes up to most of the waiting queues, chosen at random.
func (p *Poller) wake(most int) {
	for _, wakes := range p.waiting() {
		if most--; most < 0 {
			return
		}
		for _, wake := range wakes {
			wake()
		}
	}
}
