package boltdriver

import (
	"context"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
)

// update runs f as one atomic, durable step. It reads the clock under the
// write lock, so that times rise with IDs.
func (s *store) update(ctx context.Context, f func(tx *bolt.Tx, now time.Time) error) error {
	select {
	case s.writer <- struct{}{}:
		defer func() { <-s.writer }()
	case <-ctx.Done():
	}
	// Check ctx again, because select picks at random when both cases are ready.
	if err := ctx.Err(); err != nil {
		return err
	}
	err := s.db.Update(func(tx *bolt.Tx) error { return f(tx, time.Now()) })
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}

// view runs f on a snapshot. It reads the clock after taking the snapshot, so
// that no message in it was enqueued later than now.
func (s *store) view(ctx context.Context, f func(tx *bolt.Tx, now time.Time) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.db.View(func(tx *bolt.Tx) error { return f(tx, time.Now()) })
}

// inQueue returns a function for update or view that opens the named queue and calls f on it.
func inQueue(name string, f func(q *queue, now time.Time) error) func(*bolt.Tx, time.Time) error {
	return func(tx *bolt.Tx, now time.Time) error {
		q, err := openQueue(tx, name)
		if err != nil {
			return err
		}
		return f(q, now)
	}
}
