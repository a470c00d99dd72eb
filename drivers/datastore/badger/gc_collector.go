package badger

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
)

const (
	// collectEvery bounds how long less than a file's worth of garbage stays.
	collectEvery = 5 * time.Minute
	// measureEvery bounds how long it goes unnoticed that another program has
	// filled the disk, or freed it.
	measureEvery = time.Second
	// lowDiskGarbage is what must have been deleted for a thorough collection.
	lowDiskGarbage = 1 << 20
	// closeTables is how many level 0 tables Close leaves. Each Close adds one,
	// and a brief process is gone before Badger's compactors start.
	closeTables = 8

	collectFailed = "oneq: could not reclaim Badger's disk space; trying again later"
)

// collector is the goroutine that decides when to collect garbage.
type collector struct {
	// dead counts the value log's bytes deleted since the last collection.
	dead atomic.Int64
	// deleted counts all bytes ever deleted. The other two are what it was when the
	// last collection began, and the last thorough one.
	deleted, collected, collectedThoroughly atomic.Int64

	wake     chan struct{}
	requests chan chan<- error
	stopped  <-chan struct{}
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func (s *store) startCollector() {
	ctx, stop := context.WithCancel(context.Background())
	c := &s.collector
	c.wake, c.requests, c.stopped, c.stop = make(chan struct{}, 1), make(chan chan<- error), ctx.Done(), stop
	c.running.Go(func() { s.runCollector(ctx) })
}

func (s *store) stopCollector() {
	s.collector.stop()
	s.collector.running.Wait()
}

func (s *store) noteDeleted(inValueLog, all int64) {
	c := &s.collector
	c.dead.Add(inValueLog)
	if c.deleted.Add(all)-c.collected.Load() >= s.space.logBytes && all > 0 {
		signal(c.wake)
	}
}

func (s *store) runCollector(ctx context.Context) {
	c := &s.collector
	tick := time.NewTicker(measureEvery)
	defer tick.Stop()
	// An earlier process may have left garbage. That is looked for only when a write needs the space.
	inherited := true
	for last := time.Now(); ; {
		var reply chan<- error
		select {
		case <-ctx.Done():
			return
		case reply = <-c.requests:
		case <-c.wake:
		case <-tick.C:
		}
		before := s.Room().Free
		err := s.use(ctx, func() error {
			s.writing.Lock()
			defer s.writing.Unlock()
			s.measure()
			return nil
		})
		// A caller that needs space gets it whatever that costs, unless another program has freed some.
		freed := s.Room().Free > before+slackBytes
		thorough := reply != nil && !freed && (inherited || c.hasGarbage())
		if err == nil && (thorough || s.collectionDue(last)) {
			last, err = time.Now(), s.collect(ctx, thorough)
			inherited = inherited && (!thorough || err != nil)
		}
		if reply != nil {
			reply <- err
		}
		if err != nil && ctx.Err() == nil {
			s.warn(collectFailed, err)
		}
	}
}

func (c *collector) hasGarbage() bool {
	return c.deleted.Load()-c.collectedThoroughly.Load() >= lowDiskGarbage
}

func (s *store) collectionDue(last time.Time) bool {
	c := &s.collector
	if s.Room().Low() && c.deleted.Load()-c.collected.Load() >= s.space.logBytes {
		return true
	}
	dead := c.dead.Load()
	// A collection's cost grows with the store, so its gain must too.
	return dead > 0 && time.Since(last) >= collectEvery || dead >= s.space.logBytes && dead >= dbdir.Size(s.dir.Path)/8
}

// Reclaim implements [diskstore.Store]. It does not wait for the end of a long
// collection once that has freed plenty.
func (s *store) Reclaim(ctx context.Context) error {
	before := s.Room()
	tick := time.NewTicker(blockedRetry)
	defer tick.Stop()
	requests, reply := s.collector.requests, make(chan error, 1)
	for {
		select {
		case requests <- reply:
			requests = nil
		case err := <-reply:
			return err
		case <-s.collector.stopped:
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
			if cause := s.blocked.Load(); cause != nil && s.awaited.Load() > 0 {
				return *cause
			}
			if s.Room().Free > before.Free+2*before.Reserve {
				return nil
			}
		}
	}
}

// collectBeforeClose does for a run of brief processes what the collector
// does for a long one.
func (s *store) collectBeforeClose() {
	thorough := s.Room().Low() && s.collector.hasGarbage()
	due := thorough || s.collector.dead.Load() >= s.space.logBytes
	err := s.useAsItIs(func() error {
		due = due || s.db.Levels()[0].NumTables >= closeTables
		return nil
	})
	if err != nil || !due {
		return
	}
	if err := s.collect(context.Background(), thorough); err != nil {
		s.warn(collectFailed, err)
	}
}
