package datastore_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	ds "github.com/ipfs/go-datastore"
	dssync "github.com/ipfs/go-datastore/sync"
	dsqueue "github.com/ipfs/go-dsqueue"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/memory"
)

func putItems(t *testing.T, store ds.Batching, name string, items ...string) {
	t.Helper()
	q := dsqueue.New(store, name, dsqueue.WithCloseTimeout(0))
	for _, item := range items {
		ok(t, q.Put([]byte(item)))
	}
	ok(t, q.Close())
}

func TestImportKeepsTheOrderThatDSQueueDelivers(t *testing.T) {
	// go-dsqueue counts from zero each time it opens, so its order after a
	// restart is not the order of input. A twin store tells what it is.
	var stores [2]ds.Batching
	for i := range stores {
		stores[i] = dssync.MutexWrap(ds.NewMapDatastore())
		putItems(t, stores[i], "provide", append(numbered(300, 1), "\x00\xff/../binary", "twice", "twice")...)
		putItems(t, stores[i], "provide", "after", "a", "restart")
		putItems(t, stores[i], "provide2", "another queue's")
	}
	twin := dsqueue.New(stores[1], "provide")
	items, err := twin.GetN(1000)
	ok(t, err)
	ok(t, twin.Close())
	want := []string{"already there"}
	for _, item := range items {
		want = append(want, string(item))
	}
	equal(t, "items in the twin", len(items), 306)

	f := open(t, stores[0], datastore.Options{Buffered: true, DedupCacheSize: 10})
	f.send("already there")
	for _, count := range []int64{306, 0} {
		n, err := datastore.ImportDSQueue(f.ctx, f.Driver, "q", stores[0], "provide")
		ok(t, err)
		equal(t, "items copied", n, count)
	}
	f.holds(want...)
	ok(t, errOf(datastore.ImportDSQueue(f.ctx, f.Driver, "new", stores[0], "provide2")))
	f.on("new").holds("another queue's")
}

func TestInterruptedImportLosesAndRepeatsNothing(t *testing.T) {
	// Large enough for two batches.
	items := append(numbered(2, 400<<10), "third", "fourth")
	source := newStrictStore()
	putItems(t, source, "old", items...)
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		for write, interrupted := int64(1), true; interrupted; write++ {
			t.Run(fmt.Sprint(write), func(t *testing.T) {
				interrupted = false
				store := source.crash(none)
				f := attach(t, store, opts)
				failWrites(store, write, 1<<30, false)
				_, err := datastore.ImportDSQueue(f.ctx, f.Driver, "q", store, "old")
				interrupted = errors.Is(err, errStore)
				_ = f.Close() // The store is dead.

				random := rand.New(rand.NewPCG(uint64(write), 0))
				store = store.crash(func() bool { return random.IntN(2) == 0 })
				f = attach(t, store, opts)
				ok(t, errOf(datastore.ImportDSQueue(f.ctx, f.Driver, "q", store, "old")))
				store = store.crash(none)
				attach(t, store, opts).holds(items...)
				keys, _ := store.keys("old")
				equal(t, "keys left of the source", len(keys), 0)
			})
		}
	})
}

func TestImportLeavesAndNamesWhatIsNoItem(t *testing.T) {
	store := newStrictStore()
	putItems(t, store, "old", "item")
	ok(t, store.Put(t.Context(), ds.NewKey("/dsq-old/0000000000000001/not*base64"), nil))
	f := attach(t, store, datastore.Options{})
	_, err := datastore.ImportDSQueue(f.ctx, f.Driver, "q", store, "old")
	mentions(t, err, "not*base64")
	f.holds("item")
	keys, _ := store.keys("/dsq-old/")
	equal(t, "keys left", len(keys), 1)

	other := memory.New()
	defer other.Close()
	_, err = datastore.ImportDSQueue(f.ctx, other, "q", store, "old")
	equal(t, "another driver is ErrInvalid", errors.Is(err, driver.ErrInvalid), true)
	_, err = datastore.ImportDSQueue(f.ctx, f.Driver, "Not Portable", store, "old")
	equal(t, "a bad name is ErrInvalid", errors.Is(err, driver.ErrInvalid), true)
}

// The importer bypasses the client, which stops every other call from reaching a closed driver.
func TestImportIntoADriverThatClosesFailsAndLosesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		source := newStrictStore()
		putItems(t, source, "old", "item")
		synctest.Test(t, func(t *testing.T) {
			f := attach(t, newStrictStore(), opts)
			source.setHooks(func(context.Context, string, string) error { return f.Close() }, nil)
			ctx, cancel := context.WithTimeout(f.ctx, time.Hour)
			defer cancel()
			for _, when := range []string{"mid-import", "beforehand"} {
				n, err := datastore.ImportDSQueue(ctx, f.Driver, "q", source, "old")
				mentions(t, fmt.Sprint(when, ": ", err), "the driver is closed")
				equal(t, "items copied", n, 0)
			}
			keys, _ := source.keys("/dsq-old/")
			equal(t, "items left", len(keys), 1)
		})
	})
}
