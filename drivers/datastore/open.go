package datastore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/keytransform"
	"github.com/ipfs/go-datastore/query"
	dssync "github.com/ipfs/go-datastore/sync"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/buffer"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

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
		Config:         config,
		logger:         cmp.Or(opts.Logger, slog.Default()),
		store:          store,
		keys:           format.NewKeyspace(opts.Prefix),
		closing:        make(chan struct{}),
		wakeCommitter:  make(chan struct{}, 1),
		wakeMaintainer: make(chan struct{}, 1),
		jobs:           make(chan job),
		prefetches:     make(chan segmentRef, 1),
		queues:         map[string]*queue{},
	}
	e.change.e = e
	if disk, ok := store.(diskstore.Store); ok {
		e.disk = disk
		disk.Attach(e.logger)
	}
	if err := e.recover(ctx); err != nil {
		return nil, fmt.Errorf("open the queues under %s: %w", e.keys.Root, err)
	}
	e.writeCtx, e.cancelWrites = context.WithCancel(context.WithoutCancel(ctx))
	e.workers.Go(e.runMaintainer)
	loading, stop := context.WithCancel(e.writeCtx)
	e.stopPrefetcher = stop
	e.workers.Go(func() { e.runPrefetcher(loading) })
	if !e.Buffered {
		e.workers.Go(e.runCommitter)
	}
	return e, nil
}

// rewritesKeys reports whether the store is a key-transforming wrapper that would list the
// driver's keys under other names. See errKeysRewritten.
func rewritesKeys(k format.Keyspace, store ds.Batching) bool {
	t, ok := store.(keytransform.KeyTransform)
	key := k.Record(format.KindHead, 0).Key
	return ok && t.InvertKey(t.ConvertKey(key)) != key
}

// listKeys returns the keys below prefix, in any order.
func listKeys(ctx context.Context, store ds.Read, prefix ds.Key) ([]string, error) {
	results, err := store.Query(ctx, query.Query{Prefix: prefix.String(), KeysOnly: true})
	if err != nil {
		return nil, err
	}
	defer results.Close()
	var keys []string
	for {
		r, ok := results.NextSync()
		if err := cmp.Or(r.Error, ctx.Err()); err != nil {
			return nil, err
		}
		if !ok {
			return keys, nil
		}
		keys = append(keys, r.Key)
	}
}
