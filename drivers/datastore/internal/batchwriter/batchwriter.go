// Package batchwriter writes any number of changes to a go-datastore store, in
// batches of bounded size.
package batchwriter

import (
	"context"

	ds "github.com/ipfs/go-datastore"
)

const (
	writerBytes = 8 << 20
	writerKeys  = 4096
)

// Writer writes a series of changes to a store, in batches of bounded size. After a
// failure it ignores further changes, and Sync returns the error.
type Writer struct {
	ctx   context.Context
	store ds.Batching
	root  ds.Key

	batch       ds.Batch
	keys, bytes int
	unsynced    bool
	err         error
}

// New returns a writer whose Sync covers the keys under root.
func New(ctx context.Context, store ds.Batching, root ds.Key) *Writer {
	return &Writer{ctx: ctx, store: store, root: root}
}

// Err returns the first failure so far.
func (w *Writer) Err() error { return w.err }

// Put adds a write. The store may keep value, so the caller must never modify it
// afterwards.
func (w *Writer) Put(key ds.Key, value []byte) {
	if w.begin(len(value)) {
		w.err = w.batch.Put(w.ctx, key, value)
	}
}

// Delete adds a deletion.
func (w *Writer) Delete(key ds.Key) {
	if w.begin(0) {
		w.err = w.batch.Delete(w.ctx, key)
	}
}

func (w *Writer) begin(size int) bool {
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

// ok reports whether nothing has failed. It also checks the context, because many stores
// ignore it.
func (w *Writer) ok() bool {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	return w.err == nil
}

func (w *Writer) commit() {
	if w.batch != nil && w.ok() {
		w.err = w.batch.Commit(w.ctx)
	}
	w.batch, w.keys, w.bytes = nil, 0, 0
}

// Sync commits the changes so far and makes them durable, before any later change is
// written.
func (w *Writer) Sync() error {
	w.commit()
	if w.unsynced && w.ok() {
		w.err = w.store.Sync(w.ctx, w.root)
	}
	w.unsynced = false
	return w.err
}
