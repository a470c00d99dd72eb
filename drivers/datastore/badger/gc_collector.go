package badger

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
)

const (
	// gcInterval is how often garbage is collected when there is less than one value log
	// file of it.
	gcInterval = 5 * time.Minute
	// measureInterval is how often free space is measured, to notice that another program
	// has filled the disk or freed space.
	measureInterval = time.Second
	// lowDiskGarbage is the number of bytes that must have been deleted before an
	// aggressive collection is worth running.
	lowDiskGarbage = 1 << 20
	// Close compacts once level 0 has maxLevel0TablesAtClose tables. Each Close adds a
	// table, and a short-lived process exits before Badger's compactors start.
	maxLevel0TablesAtClose = 8

	gcFailedMessage = "oneq: could not reclaim Badger's disk space; trying again later"
)

// collector is the state of the goroutine that decides when to collect garbage.
type collector struct {
	// deadValueBytes counts the value log's bytes deleted since the last collection.
	deadValueBytes atomic.Int64
	// deleted counts all bytes deleted since the store was opened. The other two fields
	// are its values at the start of the last collection and of the last aggressive
	// collection.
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
	// An earlier process may have left garbage, which the counters do not include. Look
	// for it only when a write needs the space.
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
		// Collect aggressively if a caller is waiting for space, unless another program
		// has just freed some.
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
	// The cost of a collection grows with the store, so wait until the garbage is an
	// eighth of the store, or until gcInterval has passed.
	return dead > 0 && time.Since(last) >= gcInterval || dead >= s.space.valueLogFileBytes && dead >= dbdir.Size(s.dir.Path)/8
}

// Reclaim implements [diskstore.Store]. It returns before a long collection ends if twice
// the reserve has already been freed.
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

// gcBeforeClose collects garbage if a collection is due. A store that only short-lived
// processes use would otherwise never be collected.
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
