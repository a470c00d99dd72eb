// Package datastore keeps queues in any github.com/ipfs/go-datastore Batching
// store. Its subpackage badger supplies such a store, and badger: URLs.
//
// It relies only on what go-datastore promises: one Put is atomic, a batch is
// not, nothing is durable before Sync, and queries come in no order. It
// queries only when it opens.
//
// Calls change an index in memory. From time to time a checkpoint writes the
// changes out: bodies in immutable segments, their states in small records
// beside them, and last the head, whose one Put commits it all. In synced mode,
// the default, a call also waits for a log record, which it shares with the
// calls that ran beside it. Buffered mode is the same without the log, so a
// crash loses what came after the last checkpoint. docs/drivers/datastore.md has the
// format.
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
	"github.com/oneq-go/queue/drivers/datastore/internal/throttle"
)

// Options configure a driver. The zero value is synced mode under /oneq.
//
// The options of the buffer have go-dsqueue's defaults, and zero means what it
// does there. Three are therefore pointers, nil for the default: write
// BufferSize: new(0).
type Options struct {
	// Prefix is the key under which everything is kept. The default is /oneq.
	Prefix string

	// Buffered makes calls return before their changes are written. A crash
	// then loses recent sends, and recently deleted messages come again.
	Buffered bool
	// BufferSize is how many messages, of all queues together, gather before
	// they are written. The default is 16,384. Zero is no limit on their
	// number; 32 MiB of them are written in any case.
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

	// Logger hears of corrupt records and of failures in the background. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// engine is the driver. Three goroutines serve it: the committer, which writes
// the log; the maintainer, which writes checkpoints and changes the head; and
// the loader, which reads segments ahead.
type engine struct {
	driver.Base
	buffer.Config
	logger *slog.Logger
	store  ds.Batching
	keys   format.Keyspace
	cache  segmentCache
	// disk is the store, if that knows its disk.
	disk     diskstore.Store
	warnings throttle.Log
	// writeFailed says that a write has failed since the last head.
	writeFailed atomic.Bool

	// writeCtx is the context of every write. Only Close ends it, so that one
	// caller's leaving cannot fail a write that others share.
	writeCtx     context.Context
	cancelWrites context.CancelFunc
	// stopPrefetcher keeps a slow read from using up the time of the last checkpoint.
	stopPrefetcher context.CancelFunc
	closing        chan struct{}
	workers        sync.WaitGroup
	wakeCommitter  chan struct{}
	wakeMaintainer chan struct{}
	jobs           chan job
	prefetches     chan segmentRef
	// failed belongs to the maintainer.
	failed failedCheckpoint

	// commitMu is held while the log or the head is written. Whoever takes it
	// finds nothing in the index that may yet be rolled back. It comes before mu.
	commitMu sync.Mutex
	head     format.HeadState

	// mu guards the rest. It is never held over a call to the store.
	mu        sync.Mutex
	lastNow   int64
	queues    map[string]*queue
	topics    map[string][]*queue
	pending   []*pendingCall
	change    change
	unwritten unwrittenCounts
	// NextRecord numbers the records of every kind.
	nextRecord uint64
	// logs are the log records that no checkpoint covers yet.
	logs     []format.Record
	logBytes int
	// garbage may be deleted once a head that leaves it out is durable.
	garbage []format.Record
	// deletable is garbage that such a head has left out. Only the maintainer changes it.
	deletable []format.Record
}

func (e *engine) Features() driver.Features {
	return driver.Features{Move: true, Topics: true, Ungrouped: e.Buffered, CheckHealth: true, Logger: e.logger}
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

// now returns the time in nanoseconds. It stands still rather than go back
// with the system's clock, which would hide messages and upset their order.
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
