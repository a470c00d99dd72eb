package datastore

import (
	"context"

	ds "github.com/ipfs/go-datastore"
)

const (
	writerBytes = 8 << 20
	writerKeys  = 4096
)

// writer makes a run of changes to a store, in batches of bounded size. After
// a failure it does nothing, and sync returns the error.
type writer struct {
	ctx   context.Context
	store ds.Batching
	root  ds.Key

	batch       ds.Batch
	keys, bytes int
	unsynced    bool
	err         error
}

func (e *engine) writer(ctx context.Context) *writer {
	return &writer{ctx: ctx, store: e.store, root: e.keys.root}
}

// put gives value to the store, which may keep it: it must never change again.
func (w *writer) put(key ds.Key, value []byte) {
	if w.begin(len(value)) {
		w.err = w.batch.Put(w.ctx, key, value)
	}
}

func (w *writer) delete(key ds.Key) {
	if w.begin(0) {
		w.err = w.batch.Delete(w.ctx, key)
	}
}

func (w *writer) begin(size int) bool {
	if w.bytes >= writerBytes || w.keys >= writerKeys {
		w.commit()
	}
	if w.ok() && w.batch == nil {
		w.batch, w.err = w.store.Batch(w.ctx)
	}
	w.keys++
	w.bytes += size
	w.unsynced = true
	return w.err == nil
}

// ok also checks the context, which many stores ignore.
func (w *writer) ok() bool {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	return w.err == nil
}

func (w *writer) commit() {
	if w.batch != nil && w.ok() {
		w.err = w.batch.Commit(w.ctx)
	}
	w.batch, w.keys, w.bytes = nil, 0, 0
}

// sync makes the changes so far durable, before any that follow.
func (w *writer) sync() error {
	w.commit()
	if w.unsynced && w.ok() {
		w.err = w.store.Sync(w.ctx, w.root)
	}
	w.unsynced = false
	return w.err
}
