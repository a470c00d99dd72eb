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
	"github.com/oneq-go/queue/drivers/datastore/internal/throttle"
)

const (
	// Values of this size go to the value log: full segments do, and most of
	// the driver's log records do not, so that they dirty one file and not two.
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

	// logger is set once a driver has attached.
	logger   atomic.Pointer[slog.Logger]
	warnings throttle.Log
	// failure says why db is good for nothing but closing.
	failure atomic.Pointer[error]
	// syncFailure is the last failed sync of the value log.
	syncFailure atomic.Pointer[error]

	// mu is shared by all uses of db, and held alone to close it and to flush
	// the memtable. db is nil after a failure to open it again.
	mu      sync.RWMutex
	db      *badgerdb.DB
	closed  bool
	queries sync.Map
	// writeMu is held for a transaction that writes, and to rewrite a value log
	// file. A write that queued behind one that broke the database would end the
	// process, and Badger syncs them one at a time anyway. It comes after mu, and
	// guards logs unless mu is held alone.
	writeMu sync.Mutex
	logs    *logFiles
	// mmapMu is shared by reads, and held alone by a rewrite that may outgrow the
	// memory map of a small value log file, which then moves. It comes after writing.
	mmapMu sync.RWMutex

	// gcMu is held to collect garbage and to replace db. It comes before mu,
	// and guards nextOpen.
	gcMu      sync.Mutex
	nextOpen  time.Time
	collector collector

	// compactionWaiters counts the steps that wait for Badger's compactions to end, and
	// blocked says why a table cannot be written yet.
	compactionWaiters atomic.Int32
	blockedErr        atomic.Pointer[error]

	closeOnce sync.Once
	// done is closed after db is, and ends the watcher.
	done    chan struct{}
	watcher sync.WaitGroup
}

var _ diskstore.Store = (*store)(nil)

// withDB runs f unless the store is closed, or broken and cannot be opened again.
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
	// Reads run beside writes, and Badger panics in one that a write breaks it under.
	defer func() {
		if broken := s.brokenErr(); broken != nil && recover() != nil {
			err = broken
		}
	}()
	return f()
}

// checkWrite comes before all that may have Badger make a file, so that a
// passing fault fails that step and does not break the database.
func (s *store) checkWrite() error {
	return cmp.Or(s.brokenErr(), s.dir.Check())
}

func (s *store) warn(message string, err error) {
	s.warnings.Warn(cmp.Or(s.logger.Load(), slog.Default()), message, err)
}

// Attach implements [diskstore.Store], as do the next two.
func (s *store) Attach(logger *slog.Logger) { s.logger.Store(logger) }

func (s *store) DiskSpace() diskstore.DiskSpace { return s.space.diskSpace() }

// Sync has nothing left to do.
func (s *store) Sync(ctx context.Context, _ ds.Key) error {
	return s.withDB(ctx, func() error { return nil })
}

func (s *store) DiskUsage(ctx context.Context) (uint64, error) {
	return uint64(dbdir.Size(s.dir.Path)), ctx.Err()
}
