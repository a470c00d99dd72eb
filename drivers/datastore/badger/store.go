package badger

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"
	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/internal/throttle"
)

const (
	// Values of valueThreshold bytes or more go to the value log. Full segments are that
	// large. Most of the driver's log records are smaller, so writing one changes one file
	// and not two.
	valueThreshold = 32 << 10
	valueLogBytes  = 32 << 20
	memTableBytes  = 8 << 20
)

var errClosed = errors.New("the Badger store is closed")

// store adapts Badger to go-datastore.
type store struct {
	dir   *dbdir.Dir
	opts  badgerdb.Options
	space *space

	// logger is nil until a driver calls Attach.
	logger   atomic.Pointer[slog.Logger]
	warnings throttle.Log
	// failure is the error that made db unusable, or nil. An unusable db must be reopened.
	failure atomic.Pointer[error]
	// syncFailure is the error of the last failed sync of the value log.
	syncFailure atomic.Pointer[error]

	// mu is held shared by every use of db, and exclusively to close db or to flush the
	// memtable. db is nil if reopening failed.
	mu      sync.RWMutex
	db      *badgerdb.DB
	closed  bool
	queries sync.Map
	// writeMu is held for a write transaction, and to rewrite a value log file. A write
	// that was queued inside Badger behind one that broke the database would kill the
	// process, and Badger syncs writes one at a time anyway. Lock it after mu. It guards
	// logs, unless mu is held exclusively.
	writeMu sync.Mutex
	logs    *logFiles
	// mmapMu is held shared by reads, and exclusively by a rewrite when value log files
	// are small. Such a rewrite may outgrow the file's memory map, and Badger then moves
	// the map. Lock it after writeMu.
	mmapMu sync.RWMutex

	// gcMu is held to collect garbage and to replace db. Lock it before mu. It guards
	// nextOpen.
	gcMu      sync.Mutex
	nextOpen  time.Time
	collector collector

	// compactionWaiters counts the callers that are waiting for Badger's compactions to
	// end. blockedErr says why a table cannot be written yet, or is nil.
	compactionWaiters atomic.Int32
	blockedErr        atomic.Pointer[error]

	closeOnce sync.Once
	// done is closed once db has been closed, and stops the goroutine that watches the
	// disk.
	done    chan struct{}
	watcher sync.WaitGroup
}

var _ diskstore.Store = (*store)(nil)

// withDB runs f while the database is open. It first reopens a broken database. It fails
// if the store is closed or cannot be reopened.
func (s *store) withDB(ctx context.Context, f func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.brokenErr() != nil {
		s.gcMu.Lock()
		err := s.repair()
		s.gcMu.Unlock()
		if err != nil {
			return err
		}
	}
	return s.useWithoutRepair(f)
}

func (s *store) useWithoutRepair(f func() error) (err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closed {
		return errClosed
	}
	if err := s.brokenErr(); err != nil {
		return err
	}
	// Badger may panic in a read if a concurrent write breaks the database. Turn that
	// panic into the write's error.
	defer func() {
		if broken := s.brokenErr(); broken != nil && recover() != nil {
			err = broken
		}
	}()
	return f()
}

// checkWrite must be called before any step in which Badger may create a file. A temporary
// fault then fails only that step, and does not break the database.
func (s *store) checkWrite() error {
	return cmp.Or(s.brokenErr(), s.dir.Check())
}

func (s *store) warn(message string, err error) {
	s.warnings.Warn(context.Background(), cmp.Or(s.logger.Load(), slog.Default()), message, "error", err)
}

// Attach implements [diskstore.Store], as do DiskSpace, Reclaim and CheckHealth.
func (s *store) Attach(logger *slog.Logger) { s.logger.Store(logger) }

func (s *store) DiskSpace() diskstore.DiskSpace { return s.space.diskSpace() }

// Sync only checks that the store is usable, because every write is already synced.
func (s *store) Sync(ctx context.Context, _ ds.Key) error {
	return s.withDB(ctx, func() error { return nil })
}

func (s *store) DiskUsage(ctx context.Context) (uint64, error) {
	return uint64(dbdir.Size(s.dir.Path)), ctx.Err()
}
