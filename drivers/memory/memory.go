// Package memory keeps queues in the memory of one process, for tests and for
// work that need not outlive it. Importing it registers the URL "memory:"; each
// Open gives a new, empty store. It starts no goroutine and uses package time's
// clock, so it works under testing/synctest.
//
// It is the reference driver: read it before you write your own.
package memory

import (
	"context"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
)

// store has one lock, which makes every call atomic, across queues too.
type store struct {
	driver.Base
	// opened is the base of the store's clock, which adds monotonic time to it. So a change
	// of the system clock moves no deadline.
	opened time.Time

	mu sync.Mutex
	// now is the latest time that any call has seen. It never goes back.
	now    instant
	queues map[string]*queue
	// topics holds each topic's subscribed queues, by name.
	topics map[string]map[string]*queue
}

func (*store) Features() driver.Features {
	return driver.Features{
		Move: true, Topics: true, Ungrouped: true,
		Records: true, Notes: true, Keys: true, Groups: true, PeekExact: true, CountArchive: true,
	}
}

func (*store) Close() error { return nil }

// withLock runs fn under the store's lock.
func (s *store) withLock(ctx context.Context, fn func(now instant) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Reading the clock is costly enough to keep outside the lock.
	now := instant(s.opened.UnixNano()).add(time.Since(s.opened))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = max(s.now, now)
	return fn(s.now)
}

// withQueue runs fn under the store's lock, after doing what has become due in the queue.
func (s *store) withQueue(ctx context.Context, name string, fn func(q *queue, now instant)) error {
	return s.withLock(ctx, func(now instant) error {
		q := s.queues[name]
		if q == nil {
			return driver.ErrNoQueue
		}
		q.catchUp(now)
		fn(q, now)
		return nil
	})
}
