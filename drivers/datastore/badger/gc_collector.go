package badger

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
)

const (
	// gcInterval bounds how long less than a file's worth of garbage stays.
	gcInterval = 5 * time.Minute
	// measureInterval bounds how long it goes unnoticed that another program has
	// filled the disk, or freed it.
	measureInterval = time.Second
	// lowDiskGarbage is what must have been deleted for a thorough collection.
	lowDiskGarbage = 1 << 20
	// maxLevel0TablesAtClose is how many level 0 tables Close leaves. Each Close adds one,
	// and a brief process is gone before Badger's compactors start.
	maxLevel0TablesAtClose = 8

	gcFailedMessage = "oneq: could not reclaim Badger's disk space; trying again later"
)

// collector is the goroutine that decides when to collect garbage.
type collector struct {
	// deadValueBytes counts the value log's bytes deleted since the last collection.
	deadValueBytes atomic.Int64
	// deleted counts all bytes ever deleted. The other two are what it was when the
	// last collection began, and the last thorough one.
	deleted, deletedAtGC, deletedAtAggressiveGC atomic.Int64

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
	c.deadValueBytes.Add(inValueLog)
	if c.deleted.Add(all)-c.deletedAtGC.Load() >= s.space.valueLogFileBytes && all > 0 {
		signal(c.wake)
	}
}

func (s *store) runCollector(ctx context.Context) {
	c := &s.collector
	tick := time.NewTicker(measureInterval)
	defer tick.Stop()
	// An earlier process may have left garbage. That is looked for only when a write needs the space.
	mayHaveOldGarbage := true
	for last := time.Now(); ; {
		var reply chan<- error
		select {
		case <-ctx.Done():
			return
		case reply = <-c.requests:
		case <-c.wake:
		case <-tick.C:
		}
		before := s.DiskSpace().Free
		err := s.withDB(ctx, func() error {
			s.writeMu.Lock()
			defer s.writeMu.Unlock()
			s.refreshSpace()
			return nil
		})
		// A caller that needs space gets it whatever that costs, unless another program has freed some.
		freed := s.DiskSpace().Free > before+marginBytes
		aggressive := reply != nil && !freed && (mayHaveOldGarbage || c.hasGarbage())
		if err == nil && (aggressive || s.gcDue(last)) {
			last, err = time.Now(), s.runGC(ctx, aggressive)
			mayHaveOldGarbage = mayHaveOldGarbage && (!aggressive || err != nil)
		}
		if reply != nil {
			reply <- err
		}
		if err != nil && ctx.Err() == nil {
			s.warn(gcFailedMessage, err)
		}
	}
}

func (c *collector) hasGarbage() bool {
	return c.deleted.Load()-c.deletedAtAggressiveGC.Load() >= lowDiskGarbage
}

func (s *store) gcDue(last time.Time) bool {
	c := &s.collector
	if s.DiskSpace().Low() && c.deleted.Load()-c.deletedAtGC.Load() >= s.space.valueLogFileBytes {
		return true
	}
	dead := c.deadValueBytes.Load()
	// A collection's cost grows with the store, so its gain must too.
	return dead > 0 && time.Since(last) >= gcInterval || dead >= s.space.valueLogFileBytes && dead >= dbdir.Size(s.dir.Path)/8
}

// Reclaim implements [diskstore.Store]. It does not wait for the end of a long
// collection once that has freed plenty.
func (s *store) Reclaim(ctx context.Context) error {
	before := s.DiskSpace()
	tick := time.NewTicker(blockedPollInterval)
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
			if cause := s.blockedErr.Load(); cause != nil && s.compactionWaiters.Load() > 0 {
				return *cause
			}
			if s.DiskSpace().Free > before.Free+2*before.Reserve {
				return nil
			}
		}
	}
}

// gcBeforeClose does for a run of brief processes what the collector
// does for a long one.
func (s *store) gcBeforeClose() {
	aggressive := s.DiskSpace().Low() && s.collector.hasGarbage()
	due := aggressive || s.collector.deadValueBytes.Load() >= s.space.valueLogFileBytes
	err := s.useWithoutRepair(func() error {
		due = due || s.db.Levels()[0].NumTables >= maxLevel0TablesAtClose
		return nil
	})
	if err != nil || !due {
		return
	}
	if err := s.runGC(context.Background(), aggressive); err != nil {
		s.warn(gcFailedMessage, err)
	}
}
