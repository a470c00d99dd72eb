package badger

import (
	"context"
	"errors"
	"fmt"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
	"github.com/oneq-go/queue/drivers/datastore/internal/buffer"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// Open returns a driver on the directory that a badger: URL names, which it
// makes if need be. It refuses another program's Badger database unless the
// URL gives a prefix.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	path, opts, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s, err := openStore(ctx, badgerOptions(path), opts.Prefix != "")
	if err != nil {
		return nil, err
	}
	d, err := datastore.New(ctx, s, opts)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%q: %w", s.dir.Path, err), s.Close())
	}
	return &ownedStoreDriver{Driver: d, store: s}, nil
}

func parseURL(url string) (path string, opts datastore.Options, err error) {
	u := urlopt.Parse(url)
	path = u.Path()
	u.Text("prefix", &opts.Prefix)
	u.Bool("buffered", &opts.Buffered)
	opts.BufferSize = optional(u, "buffer_size", u.Int)
	opts.IdleWriteTime = optional(u, "idle_write_time", u.Duration)
	opts.CloseTimeout = optional(u, "close_timeout", u.Duration)
	u.Int("dedup_cache_size", &opts.DedupCacheSize)
	if err := u.Done(); err != nil {
		return "", opts, err
	}
	_, err = buffer.Configure(opts.Buffered, opts.BufferSize, opts.IdleWriteTime, opts.CloseTimeout, opts.DedupCacheSize)
	return path, opts, err
}

// optional parses an option for which zero and absence differ. It returns nil if the
// option is absent.
func optional[T int | time.Duration](u *urlopt.URL, key string, take func(string, *T)) *T {
	given := u.Has(key)
	var v T
	if take(key, &v); !given {
		return nil
	}
	return &v
}

// NewStore opens the Badger database in a directory, or makes one, as a
// go-datastore store for [datastore.New] or any other user. Every write is
// durable when it returns, values are up to 31 MiB, and the space of deleted
// values is reclaimed in the background. The store is also a
// [ds.GCDatastore] and a [ds.PersistentDatastore].
//
// If a crash or a full disk interrupts that reclaiming, a key that was deleted
// meanwhile can come back. The queues are proof against this.
func NewStore(path string) (ds.Batching, error) {
	s, err := openStore(context.Background(), badgerOptions(path), true)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// openStore refuses another program's database unless share is set.
func openStore(ctx context.Context, opts badgerdb.Options, share bool) (*store, error) {
	if opts.Dir == "" {
		return nil, fmt.Errorf("%w: Badger needs a directory, as in badger:data", driver.ErrInvalid)
	}
	dir, err := dbdir.Open(ctx, opts.Dir, share)
	if err != nil {
		return nil, err
	}
	s := &store{dir: dir, space: newSpace(dir.Path, opts.ValueLogFileSize, share), done: make(chan struct{})}
	s.opts = opts.WithDir(dir.Path).WithValueDir(dir.Path).WithBypassLockGuard(dbdir.LocksDirectory).
		WithValueLogFileSize(s.space.valueLogFileBytes).WithLogger(badgerLogger{s})
	s.watcher.Go(func() { s.space.watch(s.done) })
	if err := s.openDB(); err != nil {
		s.stopWatcher()
		dir.Unlock()
		return nil, dbdir.Unusable(dir.Path, err)
	}
	s.startCollector()
	return s, nil
}

func badgerOptions(path string) badgerdb.Options {
	return badgerdb.DefaultOptions(path).
		// Sync every write. DB.Sync is not enough: it covers only the current log files,
		// and misses a write made just before Badger switched to new files.
		WithSyncWrites(true).
		WithValueThreshold(valueThreshold).
		WithValueLogFileSize(valueLogBytes).
		// A small memtable and no block cache make opening quick. Tables are not
		// compressed, so the operating system's page cache does the block cache's job.
		WithMemTableSize(memTableBytes).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithNumCompactors(2).
		WithDetectConflicts(false).
		WithMetricsEnabled(false)
}
