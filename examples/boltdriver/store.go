// Package boltdriver keeps oneq's queues in a bbolt file. Importing it
// registers URLs of the form bolt:PATH.
package boltdriver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/oneq-go/queue/driver"
)

func init() { driver.Register("bolt", Open) }

const version = "1"

// The file has two buckets: one holds the version, the other a bucket for each queue.
var (
	formatBucket = []byte("oneq_format")
	versionKey   = []byte("version")
	queuesBucket = []byte("queues")
)

type store struct {
	driver.Base
	db *bolt.DB
	// writer is taken before bbolt's own write lock, a wait for which no context can end.
	writer chan struct{}
}

// Open opens the file that bolt:PATH names, and makes it if it is missing.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	path, ok := strings.CutPrefix(url, "bolt:")
	if !ok || path == "" || strings.Contains(path, "?") {
		return nil, fmt.Errorf("%w: want bolt:PATH, with no options", driver.ErrInvalid)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// With no timeout, bbolt would wait for ever for a file that is in use.
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Nanosecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = fmt.Errorf("the file is in use: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("open %q: %w", path, err)
	}
	s := &store{db: db, writer: make(chan struct{}, 1)}
	if err := s.update(ctx, setUp); err != nil {
		return nil, errors.Join(fmt.Errorf("open %q: %w", path, err), db.Close())
	}
	return s, nil
}

// setUp marks an empty file as ours, and writes to no other.
func setUp(tx *bolt.Tx, _ time.Time) error {
	if format := tx.Bucket(formatBucket); format != nil {
		if found := string(format.Get(versionKey)); found != version {
			return fmt.Errorf("%w: the file has format version %q, and this driver reads %q", driver.ErrFormat, found, version)
		}
		if tx.Bucket(queuesBucket) == nil {
			return fmt.Errorf("%w: no bucket of queues", errDamaged)
		}
		return errUnchanged
	}
	if name, _ := tx.Cursor().First(); name != nil {
		return fmt.Errorf("%w: the file belongs to another program", driver.ErrFormat)
	}
	format, err := tx.CreateBucket(formatBucket)
	if err != nil {
		return err
	}
	if _, err := tx.CreateBucket(queuesBucket); err != nil {
		return err
	}
	return format.Put(versionKey, []byte(version))
}

func (*store) Features() driver.Features { return driver.Features{Move: true} }

func (s *store) Close() error { return s.db.Close() }

// errUnchanged ends an update successfully with no commit. bbolt syncs even an
// empty one, which an idle reader would pay for at every poll.
var errUnchanged = errors.New("unchanged")

// update runs f as one atomic, durable step. It reads the clock under the
// write lock, so that times rise with IDs.
func (s *store) update(ctx context.Context, f func(tx *bolt.Tx, now time.Time) error) error {
	select {
	case s.writer <- struct{}{}:
		defer func() { <-s.writer }()
	case <-ctx.Done():
	}
	// Checked apart from the select, which picks at random when both cases are ready.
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

// inQueue adapts work on one queue to update and view.
func inQueue(name string, f func(q *queue, now time.Time) error) func(*bolt.Tx, time.Time) error {
	return func(tx *bolt.Tx, now time.Time) error {
		q, err := openQueue(tx, name)
		if err != nil {
			return err
		}
		return f(q, now)
	}
}
