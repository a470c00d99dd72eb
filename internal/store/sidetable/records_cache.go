package sidetable

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
)

// recordCache answers ListRecords for all queues with one statement, which lists the version of
// every record. A value is fetched only if its queue is asked for and its version has changed.
type recordCache struct {
	// refreshing is a semaphore of one.
	refreshing chan struct{}

	mu      sync.Mutex
	listing *listing
	// triedAt is when the last refresh started, whether or not it succeeded.
	triedAt time.Time
	// changedAt says when this client changed a queue's records, if that may be after the listing.
	changedAt map[string]time.Time
	// values holds the records last fetched for each queue. The entries are never modified.
	values map[string]queueRecords
}

// listing is every record of the store, without values. It is never modified.
type listing struct {
	// The query started at startedAt and ended at endedAt. In between, the store's clock was now.
	startedAt, endedAt, now time.Time
	queues                  map[string]*queueRecords
}

func (c *recordCache) invalidate(queue string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.triedAt.IsZero() {
		return
	}
	if c.changedAt == nil {
		c.changedAt = map[string]time.Time{}
	}
	c.changedAt[queue] = time.Now()
}

// fresh reports whether the listing is at most maxAge older than the time asked.
func (c *recordCache) fresh(asked time.Time, maxAge time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listing != nil && asked.Sub(c.listing.startedAt) <= maxAge
}

func (t *Tables) refreshIfOlder(ctx context.Context, maxAge time.Duration) error {
	c, asked := &t.cache, time.Now()
	if c.fresh(asked, maxAge) {
		return nil
	}
	select {
	case c.refreshing <- struct{}{}:
		defer func() { <-c.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.fresh(asked, maxAge) {
		return nil
	}
	_, err := t.refresh(ctx)
	return err
}

// refresh reads a new listing. The caller holds the semaphore.
func (t *Tables) refresh(ctx context.Context) (*listing, error) {
	c := &t.cache
	c.mu.Lock()
	l := &listing{startedAt: time.Now()}
	c.triedAt = l.startedAt
	c.mu.Unlock()
	has, err := t.Has(ctx, Records)
	if has {
		err = t.do(ctx, nil, func(s session) error { return s.readListing(ctx, l) })
	}
	if err != nil {
		return nil, err
	}
	l.endedAt = time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listing = l
	maps.DeleteFunc(c.changedAt, func(_ string, at time.Time) bool { return at.Before(l.startedAt) })
	maps.DeleteFunc(c.values, func(queue string, _ queueRecords) bool { return l.queues[queue] == nil })
	return l, nil
}

func (s session) readListing(ctx context.Context, l *listing) error {
	var (
		queue      string
		id, micros int64
		r          driver.Record
	)
	l.queues = map[string]*queueRecords{}
	// The condition leaves out the records of queues that another program has dropped.
	return s.stmt().each(ctx, `SELECT r.queue_name, r.queue_id, `+s.selectBytes("r.name")+`, r.version, `+s.now()+`
		FROM `+s.table(recordTable)+` r WHERE r.queue_id = `+s.queueID("r.queue_name"), func() {
		if l.queues[queue] == nil {
			l.queues[queue] = &queueRecords{id: id}
		}
		l.queues[queue].add(r)
		l.now = time.UnixMicro(micros).UTC()
	}, &queue, &id, bytesInto{&r.Name}, &r.Version, &micros)
}

// cachedRecords returns a queue's records as they were at most maxAge ago, and the store's
// clock. The caller must not modify them.
func (t *Tables) cachedRecords(ctx context.Context, queue string, maxAge time.Duration) (queueRecords, time.Time, error) {
	if err := t.refreshIfOlder(ctx, maxAge); err != nil {
		return queueRecords{}, time.Time{}, err
	}
	c := &t.cache
	c.mu.Lock()
	l := c.listing
	_, changed := c.changedAt[queue]
	old := c.values[queue]
	c.mu.Unlock()
	listed := l.queues[queue]
	if changed {
		return t.loadIfExists(ctx, queue, nil)
	} else if listed == nil {
		return queueRecords{}, time.Time{}, nil
	}
	q := queueRecords{id: listed.id, marks: listed.marks}
	var outdated []string
	for name, r := range listed.records {
		if kept := old.records[name]; old.id == listed.id && kept.Version == r.Version {
			q.add(kept)
		} else {
			outdated = append(outdated, name)
		}
	}
	if len(outdated) == 0 {
		return q, l.now.Add(time.Since(l.endedAt)), nil
	}
	fetched, now, err := t.loadIfExists(ctx, queue, outdated)
	if err != nil {
		return q, now, err
	} else if fetched.id != listed.id {
		return t.loadIfExists(ctx, queue, nil)
	}
	for _, r := range fetched.records {
		q.add(r)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[string]queueRecords{}
	}
	c.values[queue] = q
	return q, now, nil
}

// loadIfExists is loadRecords, but gives no records for a missing queue.
func (t *Tables) loadIfExists(ctx context.Context, queue string, names []string) (queueRecords, time.Time, error) {
	q, now, err := t.loadRecords(ctx, nil, queue, names)
	if errors.Is(err, driver.ErrNoQueue) {
		err = nil
	}
	return q, now, err
}

// recentListing returns the last listing, which may be empty, and first refreshes it if no
// refresh was tried in the last 900 ms. It neither waits for another call's refresh nor fails:
// a plain Read must go on without the records, and ListRecords reports the failure.
func (t *Tables) recentListing(ctx context.Context) *listing {
	c := &t.cache
	c.mu.Lock()
	l, due := c.listing, time.Since(c.triedAt) > 900*time.Millisecond
	c.mu.Unlock()
	if due {
		select {
		case c.refreshing <- struct{}{}:
			if newer, err := t.refresh(connwatch.Urgent(ctx)); err == nil {
				l = newer
			}
			<-c.refreshing
		default:
		}
	}
	if l == nil {
		return &listing{}
	}
	return l
}

// groupedID returns the ID of a queue that has used groups, and otherwise zero.
func (l *listing) groupedID(queue string) int64 {
	if q := l.queues[queue]; q != nil && q.marks&Groups != 0 {
		return q.id
	}
	return 0
}
