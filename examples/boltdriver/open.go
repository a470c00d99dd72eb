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

// setUp initializes an empty file and upgrades one of version 1. It writes to no other.
func setUp(tx *bolt.Tx, _ time.Time) error {
	if format := tx.Bucket(formatBucket); format != nil {
		found := string(format.Get(versionKey))
		if found != "1" && found != version {
			return fmt.Errorf("%w: the file has format version %q, and this driver reads up to %q", driver.ErrFormat, found, version)
		}
		if tx.Bucket(queuesBucket) == nil {
			return fmt.Errorf("%w: no bucket of queues", errDamaged)
		}
		if found == "1" {
			return upgrade(tx)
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
