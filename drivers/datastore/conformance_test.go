package datastore_test

import (
	"context"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
	leveldb "github.com/ipfs/go-ds-leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"github.com/oneq-go/queue/conformance"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

// The suite runs on Badger in that package's tests.
func TestConformance(t *testing.T) {
	// Each returns a function that gives the store for the next Open.
	stores := map[string]func(testing.TB) func() ds.Batching{
		"map": func(testing.TB) func() ds.Batching {
			s := ds.NewMapDatastore()
			return func() ds.Batching { return s }
		},
		"leveldb": func(tb testing.TB) func() ds.Batching {
			s, err := leveldb.NewDatastore(tb.TempDir(), &leveldb.Options{Compression: opt.NoCompression})
			ok(tb, err)
			tb.Cleanup(func() { ok(tb, s.Close()) })
			return func() ds.Batching { return s }
		},
		"strict": func(testing.TB) func() ds.Batching {
			s := newStrictStore()
			return func() ds.Batching {
				s = s.crash(none)
				return s
			}
		},
	}
	for name, newStore := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBothModes(t, func(t *testing.T, opts datastore.Options) {
				if opts.Buffered {
					// The buffer must not be all that the rules ever see.
					opts.BufferSize = map[string]*int{"strict": new(3)}[name]
					opts.CloseTimeout = new(time.Duration(0))
				}
				conformance.Run(t, harness(newStore, opts))
			})
		})
	}
}

func harness(newStore func(testing.TB) func() ds.Batching, opts datastore.Options) conformance.Harness {
	on := func(next func() ds.Batching) conformance.Store {
		return conformance.Store{
			Open:    func(ctx context.Context) (driver.Driver, error) { return datastore.New(ctx, next(), opts) },
			Reopens: true,
		}
	}
	return conformance.Harness{
		NewStore: func(tb testing.TB) conformance.Store { return on(newStore(tb)) },
		NewerStore: func(tb testing.TB) conformance.Store {
			next := newStore(tb)
			s, key := next(), ds.NewKey("/oneq/head/0000000000000000")
			ok(tb, s.Put(tb.Context(), key, datastore.NewerHead()))
			ok(tb, s.Sync(tb.Context(), key))
			return on(next)
		},
	}
}
