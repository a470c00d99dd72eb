// Package datastore keeps queues in any github.com/ipfs/go-datastore Batching store. Its
// subpackage badger supplies such a store, and badger: URLs.
//
// It relies only on what go-datastore promises: one Put is atomic, a batch is not, nothing
// is durable before Sync, and queries come in no order. It queries only when it opens.
//
// Calls change an index in memory. From time to time a checkpoint writes the changes to
// the store. It writes message bodies in immutable segments, and their states in small
// index records. Last it writes the head, a record that lists all the others, so that one
// Put commits the checkpoint.
//
// In synced mode, the default, a call also waits until its change is in a write-ahead log.
// Concurrent calls share one log record. Buffered mode has no log, so a crash loses the
// changes since the last checkpoint. docs/drivers/datastore.md is the manual.
package datastore

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/batchwriter"
	"github.com/oneq-go/queue/drivers/datastore/internal/buffer"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/throttle"
)

// Options configure a driver. The zero value is synced mode under /oneq.
//
// The buffer's options have the same defaults as in go-dsqueue, and zero has the same
// meaning. Three of them are pointers, because zero differs from their default. Leave
// those nil for the default, or write for example BufferSize: new(0).
type Options struct {
	// Prefix is the key under which everything is kept. The default is /oneq.
	Prefix string

	// Buffered makes calls return before their changes are written. A crash
	// then loses recent sends, and recently deleted messages come again.
	Buffered bool
	// BufferSize is how many messages, of all queues together, are buffered before they
	// are written. The default is 16,384. Zero sets no limit on their number, but the
	// buffer is always written once it holds 32 MiB.
	BufferSize *int
	// IdleWriteTime is how long a queue goes without input or output before
	// the buffer is written. The default is a minute. It must be more than a
	// second, or zero for never.
	IdleWriteTime *time.Duration
	// CloseTimeout is how long Close tries to write the buffer. The default is
	// ten seconds. Zero waits until it is written.
	CloseTimeout *time.Duration
	// DedupCacheSize is how many recent bodies each queue remembers. A Send of
	// one of them stores nothing and returns the first message's ID, even if
	// that message is gone. Zero, the default, turns this off.
	DedupCacheSize int

	// Logger receives reports of corrupt records and of background failures. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// engine implements [driver.Driver]. It runs three goroutines. The committer writes the
// log, in synced mode only. The maintainer writes checkpoints, changes the head and
// deletes garbage. The prefetcher loads segments that a Read will soon need.
type engine struct {
	driver.Base
	buffer.Config
	logger *slog.Logger
	store  ds.Batching
	keys   format.Keyspace
	cache  segmentCache
	// disk is the same value as store if the store can report its disk space, and
	// otherwise nil.
	disk     diskstore.Store
	warnings throttle.Log
	// writeFailed says that a write has failed since the head was last written.
	writeFailed atomic.Bool

	// writeCtx is the context of every write. Only Close cancels it, so that cancelling
	// one call cannot fail a write that other calls share.
	writeCtx     context.Context
	cancelWrites context.CancelFunc
	// stopPrefetcher lets Close cancel a slow prefetch, which could otherwise use up the
	// close timeout before the final checkpoint.
	stopPrefetcher context.CancelFunc
	closing        chan struct{}
	workers        sync.WaitGroup
	wakeCommitter  chan struct{}
	wakeMaintainer chan struct{}
	jobs           chan job
	prefetches     chan segmentRef
	// failed is used only by the maintainer goroutine.
	failed failedCheckpoint

	// commitMu is held while the log or the head is written. A goroutine that acquires it
	// sees no change in the index that could still be rolled back. Lock it before mu.
	commitMu sync.Mutex
	// head.Extended changes only while mu is held too.
	head format.HeadState

	// mu guards the fields below. It is never held during a call to the store.
	mu        sync.Mutex
	lastNow   int64
	queues    map[string]*queue
	topics    map[string][]*queue
	pending   []*pendingCall
	change    change
	unwritten unwrittenCounts
	// nextRecord is the number of the next record. All kinds of record share one sequence.
	nextRecord uint64
	// logs are the log records that no checkpoint covers yet.
	logs     []format.Record
	logBytes int
	// garbage lists obsolete records. They may be deleted only after a head that omits
	// them is durable.
	garbage []format.Record
	// deletable lists the garbage that a durable head already omits. Only the maintainer
	// goroutine changes it.
	deletable []format.Record
}

func (e *engine) Features() driver.Features {
	return driver.Features{
		Move: true, Topics: true, Ungrouped: e.Buffered, CheckHealth: true, Logger: e.logger,
		Records: true, Notes: true, Keys: true, Groups: true, PeekExact: true, CountArchive: true,
	}
}

func (e *engine) Close() error {
	if e.writeCtx.Err() != nil {
		return nil
	}
	defer e.cancelWrites()
	if e.CloseTimeout > 0 {
		defer time.AfterFunc(e.CloseTimeout, e.cancelWrites).Stop()
	}
	close(e.closing)
	e.stopPrefetcher()
	e.workers.Wait()

	err := e.checkpoint(checkpointOptions{last: true})
	for len(e.deletable) > 0 {
		e.deleteGarbage()
	}
	if err == nil {
		return nil
	}
	if e.writeCtx.Err() != nil {
		err = fmt.Errorf("gave up after the close timeout of %v: %w", e.CloseTimeout, context.DeadlineExceeded)
	}
	if !e.Buffered {
		e.logger.Warn("oneq: the last checkpoint failed; nothing is lost, and the next open replays the log", slog.Any("error", err))
		return nil
	}
	return fmt.Errorf("%d messages were not written: %w", e.unwritten.messages, err)
}

// now returns the time in nanoseconds. It never decreases, even if the system clock is set
// back, because that would hide messages and change their order.
func (e *engine) now() int64 {
	e.lastNow = max(e.lastNow, time.Now().UnixNano())
	return e.lastNow
}

func (e *engine) queue(name string) (*queue, error) {
	q := e.queues[name]
	if q == nil {
		return nil, fmt.Errorf("%w: %q", driver.ErrNoQueue, name)
	}
	return q, nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (e *engine) writer(ctx context.Context) *batchwriter.Writer {
	return batchwriter.New(ctx, e.store, e.keys.Root)
}
