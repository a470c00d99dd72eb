package mongodb

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
)

// forgetRecordsAfter is how long the cache goes on refreshing a queue that nobody asks about.
const forgetRecordsAfter = 10 * time.Second

// recordCache holds the records of the queues that this client reads. One command refreshes all.
type recordCache struct {
	// loading lets one refresh run at a time.
	loading chan struct{}

	mu      sync.Mutex
	entries map[string]*cachedRecords
}

type cachedRecords struct {
	queueRecords
	wantedAt time.Time
	// changedAt is the time of this client's last change. A query that began before it may lack
	// that change. outdated says that the entry lacks it.
	changedAt time.Time
	outdated  bool
}

// get returns a queue's records, if they are recent enough. Otherwise it returns the queues to load.
func (c *recordCache) get(queue string, notBefore time.Time) (_ queueRecords, load []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[queue]
	if e == nil {
		e = &cachedRecords{outdated: true}
		c.entries[queue] = e
	}
	e.wantedAt = time.Now()
	switch {
	case e.outdated:
		return queueRecords{}, []string{queue}
	case !e.askedAt.Before(notBefore):
		return e.queueRecords, nil
	}
	for name, e := range c.entries {
		if time.Since(e.wantedAt) > forgetRecordsAfter {
			delete(c.entries, name)
		} else {
			load = append(load, name)
		}
	}
	return queueRecords{}, load
}

// cachedRecords returns records that were true at most maxAge ago, and have this client's changes.
func (s *store) cachedRecords(ctx context.Context, queue string, maxAge time.Duration) (queueRecords, error) {
	c, notBefore := &s.recordCache, time.Now().Add(-maxAge)
	if own, load := c.get(queue, notBefore); load == nil || ctx.Err() != nil {
		return own, cmp.Or(ctx.Err(), own.damage)
	}
	select {
	case c.loading <- struct{}{}:
		defer func() { <-c.loading }()
	case <-ctx.Done():
		return queueRecords{}, ctx.Err()
	}
	own, load := c.get(queue, notBefore)
	if load == nil {
		return own, own.damage
	}
	// For many queues, load the versions, and then the values of the queues where one has changed.
	loaded, err := s.loadRecords(ctx, load, "", len(load) == 1)
	if err != nil {
		return own, err
	}
	if changed := c.fillValues(loaded); len(changed) > 0 {
		whole, err := s.loadRecords(ctx, changed, "", true)
		if err != nil {
			return own, err
		}
		maps.Copy(loaded, whole)
	}
	c.put(loaded)
	return loaded[queue], loaded[queue].damage
}

// fillValues gives loaded records the cached values of their versions. It returns the queues
// for which it lacks one.
func (c *recordCache) fillValues(loaded map[string]queueRecords) (changed []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for queue, own := range loaded {
		e := c.entries[queue]
		for name, r := range own.records {
			if r.Value != nil {
				continue
			}
			if e == nil || e.queue == nil || e.queue.token() != own.queue.token() || e.records[name].Version != r.Version {
				changed = append(changed, queue)
				break
			}
			own.records[name] = e.records[name]
		}
	}
	return changed
}

func (c *recordCache) put(loaded map[string]queueRecords) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for queue, own := range loaded {
		if e := c.entries[queue]; e != nil {
			// If this client changed a record during the query, the next call loads that queue alone.
			e.queueRecords, e.outdated = own, !e.changedAt.Before(own.askedAt)
		}
	}
}

// invalidate makes the next call load a queue's records.
func (c *recordCache) invalidate(queue string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[queue]; e != nil {
		e.changedAt, e.outdated = time.Now(), true
	}
}

// afterSwap applies a swap to the cache. made is false if it failed, or its outcome is unknown.
func (c *recordCache) afterSwap(q *queueDoc, swap *driver.Swap, made bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, r := c.entries[q.Name], swap.Record
	if e == nil {
		return
	}
	if e.changedAt = time.Now(); !made || e.queue == nil || e.queue.token() != q.token() || e.records[r.Name].Version != swap.Old {
		e.outdated = true
		return
	}
	e.records = maps.Clone(e.records)
	if r.Value = bytes.Clone(r.Value); len(r.Value) == 0 {
		delete(e.records, r.Name)
	} else {
		e.records[r.Name] = r
	}
}
