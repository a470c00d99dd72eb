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
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	ds "github.com/ipfs/go-datastore"
	dssync "github.com/ipfs/go-datastore/sync"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/buffer"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/throttle"
)

// errClosed is for [ImportDSQueue], the one caller that the core does not keep
// from a closed driver.
var errClosed = errors.New("the driver is closed")

// engine is the driver. Three goroutines serve it: the committer, which writes
// the log; the maintainer, which writes checkpoints and changes the head; and
// the loader, which reads segments ahead.
type engine struct {
	driver.Base
	buffer.Config
	logger *slog.Logger
	store  ds.Batching
	keys   keyspace
	cache  segmentCache
	// disk is the store, if that knows its disk.
	disk     diskstore.Store
	warnings throttle.Log
	// writeFailed says that a write has failed since the last head.
	writeFailed atomic.Bool

	// life is the context of every write. Only Close ends it, so that one
	// caller's leaving cannot fail a write that others share.
	life   context.Context
	cancel context.CancelFunc
	// stopLoader keeps a slow read from using up the time of the last checkpoint.
	stopLoader context.CancelFunc
	closing    chan struct{}
	workers    sync.WaitGroup
	wakeCommit chan struct{}
	wakeCheck  chan struct{}
	jobs       chan job
	ahead      chan segmentRef
	// failed belongs to the maintainer.
	failed failedCheckpoint

	// commitMu is held while the log or the head is written. Whoever takes it
	// finds nothing in the index that may yet be rolled back. It comes before mu.
	commitMu sync.Mutex
	head     headState

	// mu guards the rest. It is never held over a call to the store.
	mu      sync.Mutex
	clock   int64
	queues  map[string]*queue
	topics  map[string][]*queue
	waiting []*call
	change  change
	backlog unwritten
	// nextRecord numbers the records of every kind.
	nextRecord uint64
	// logs are the log records that no checkpoint covers yet.
	logs     []record
	logBytes int
	// garbage may be deleted once a head that leaves it out is durable.
	garbage []record
	// disowned is garbage that such a head has left out. Only the maintainer changes it.
	disowned []record
}

// New returns a driver that keeps its queues in store, which must be safe for
// concurrent use. Only one driver at a time may use a prefix of a store, and
// go-datastore has no lock to enforce that. Close leaves the store open.
func New(ctx context.Context, store ds.Batching, opts Options) (driver.Driver, error) {
	config, err := buffer.Configure(opts.Buffered, opts.BufferSize, opts.IdleWriteTime, opts.CloseTimeout, opts.DedupCacheSize)
	if err != nil {
		return nil, err
	}
	switch s := store.(type) {
	case nil:
		return nil, fmt.Errorf("%w: the datastore is nil", driver.ErrInvalid)
	case *ds.MapDatastore:
		store = dssync.MutexWrap(s)
	}
	e := &engine{
		Config:     config,
		logger:     cmp.Or(opts.Logger, slog.Default()),
		store:      store,
		keys:       newKeyspace(opts.Prefix),
		closing:    make(chan struct{}),
		wakeCommit: make(chan struct{}, 1),
		wakeCheck:  make(chan struct{}, 1),
		jobs:       make(chan job),
		ahead:      make(chan segmentRef, 1),
		queues:     map[string]*queue{},
	}
	e.change.e = e
	if disk, ok := store.(diskstore.Store); ok {
		e.disk = disk
		disk.Attach(e.logger)
	}
	if err := e.recover(ctx); err != nil {
		return nil, fmt.Errorf("open the queues under %s: %w", e.keys.root, err)
	}
	e.life, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	e.workers.Go(e.runMaintainer)
	loading, stop := context.WithCancel(e.life)
	e.stopLoader = stop
	e.workers.Go(func() { e.runLoader(loading) })
	if !e.Buffered {
		e.workers.Go(e.runCommitter)
	}
	return e, nil
}

func (e *engine) Features() driver.Features {
	return driver.Features{Move: true, Topics: true, Ungrouped: e.Buffered, CheckHealth: true, Logger: e.logger}
}

func (e *engine) Flush(ctx context.Context, _ driver.FlushRequest) (driver.FlushResult, error) {
	if !e.Buffered {
		return driver.FlushResult{}, ctx.Err()
	}
	return driver.FlushResult{}, e.maintain(ctx, func() error { return e.checkpoint(checkpointGoal{}) })
}

func (e *engine) Close() error {
	if e.life.Err() != nil {
		return nil
	}
	defer e.cancel()
	if e.CloseTimeout > 0 {
		defer time.AfterFunc(e.CloseTimeout, e.cancel).Stop()
	}
	close(e.closing)
	e.stopLoader()
	e.workers.Wait()

	err := e.checkpoint(checkpointGoal{last: true})
	for len(e.disowned) > 0 {
		e.sweep()
	}
	if err == nil {
		return nil
	}
	if e.life.Err() != nil {
		err = fmt.Errorf("gave up after the close timeout of %v: %w", e.CloseTimeout, context.DeadlineExceeded)
	}
	if !e.Buffered {
		e.logger.Warn("oneq: the last checkpoint failed; nothing is lost, and the next open replays the log", slog.Any("error", err))
		return nil
	}
	return fmt.Errorf("%d messages were not written: %w", e.backlog.messages, err)
}

// now returns the time in nanoseconds. It stands still rather than go back
// with the system's clock, which would hide messages and upset their order.
func (e *engine) now() int64 {
	e.clock = max(e.clock, time.Now().UnixNano())
	return e.clock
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
