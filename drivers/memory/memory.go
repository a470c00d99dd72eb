// Package memory keeps queues in the memory of one process, for tests and for
// work that need not outlive it. Importing it registers the URL "memory:"; each
// Open gives a new, empty store. It starts no goroutine and uses package time's
// clock, so it works under testing/synctest.
//
// It is the reference driver: read it before you write your own.
package memory

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func init() { driver.Register("memory", Open) }

// Open returns an empty store for the URL "memory:", which takes no options.
func Open(_ context.Context, url string) (driver.Driver, error) {
	u := urlopt.Parse(url)
	path := u.Path()
	if err := u.Done(); err != nil {
		return nil, err
	}
	if path != "" {
		return nil, fmt.Errorf("%w: the URL memory: takes no path", driver.ErrInvalid)
	}
	return New(), nil
}

// New returns an empty store.
func New() driver.Driver {
	return &store{opened: time.Now(), queues: map[string]*queue{}, topics: map[string]map[string]*queue{}}
}

// store has one lock, which makes every call atomic, across queues too.
type store struct {
	driver.Base
	// The store's clock runs on from opened, so setting the system's moves no deadline.
	opened time.Time

	mu sync.Mutex
	// now never goes back.
	now    instant
	queues map[string]*queue
	// topics holds each topic's subscribed queues, by name.
	topics map[string]map[string]*queue
}

func (*store) Features() driver.Features {
	return driver.Features{Move: true, Topics: true, Ungrouped: true}
}

func (*store) Close() error { return nil }

// locked runs fn under the store's lock.
func (s *store) locked(ctx context.Context, fn func(now instant) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// The clock is slow enough to be worth reading outside the lock.
	now := instant(s.opened.UnixNano()).add(time.Since(s.opened))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = max(s.now, now)
	return fn(s.now)
}

// with runs fn under the store's lock, on a queue that is up to date.
func (s *store) with(ctx context.Context, name string, fn func(q *queue, now instant)) error {
	return s.locked(ctx, func(now instant) error {
		q := s.queues[name]
		if q == nil {
			return driver.ErrNoQueue
		}
		q.reveal(now)
		fn(q, now)
		return nil
	})
}

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return driver.CreateResult{}, s.locked(ctx, func(now instant) error {
		if s.queues[req.Queue] == nil {
			s.queues[req.Queue] = newQueue(now)
		}
		return nil
	})
}

func (s *store) List(ctx context.Context, _ driver.ListRequest) (res driver.ListResult, err error) {
	err = s.locked(ctx, func(instant) error {
		for name, q := range s.queues {
			res.Queues = append(res.Queues, driver.QueueInfo{Name: name, CreatedAt: q.createdAt})
		}
		return nil
	})
	return res, err
}

func (s *store) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return driver.DropResult{}, s.with(ctx, req.Queue, func(q *queue, _ instant) {
		s.unsubscribe(q)
		delete(s.queues, req.Queue)
	})
}
