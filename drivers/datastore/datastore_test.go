package datastore_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/namespace"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

func TestBadOptionsAreRefusedBeforeAnyIO(t *testing.T) {
	for rule, opts := range map[string]datastore.Options{
		"buffer_size must not be negative":      {Buffered: true, BufferSize: new(-1)},
		"dedup_cache_size must not be negative": {Buffered: true, DedupCacheSize: -1},
		"close_timeout must not be negative":    {Buffered: true, CloseTimeout: new(-time.Second)},
		"idle_write_time must be more than 1s":  {Buffered: true, IdleWriteTime: new(time.Second)},
		"more than 1s":                          {Buffered: true, IdleWriteTime: new(-time.Hour)},
		"need buffered=true":                    {BufferSize: new(10)},
	} {
		store := newStrictStore()
		steps := count(store, "put", "sync", "get", "query")
		_, err := datastore.New(t.Context(), store, opts)
		mentions(t, err, rule)
		equal(t, "is ErrInvalid", errors.Is(err, driver.ErrInvalid), true)
		equal(t, "calls to the store", steps.Load(), 0)
	}
	_, err := datastore.New(t.Context(), nil, datastore.Options{})
	equal(t, "a nil store is ErrInvalid", errors.Is(err, driver.ErrInvalid), true)
}

func TestNewerOrForeignDataIsRefusedUntouched(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		for cause, w := range map[string]strictWrite{
			"format 3":                     {"/oneq/head/0000000000000001", datastore.NewerHead()},
			"keys that are not oneq's":     {"/oneq/settings", []byte("x")},
			"no other copy of the head is": {"/oneq/head/0000000000000000", []byte("garbled")},
		} {
			store := newStrictStore()
			ok(t, store.write(t.Context(), w))
			writes := count(store, "put", "delete")
			_, err := datastore.New(t.Context(), store, opts)
			mentions(t, err, cause)
			equal(t, "is ErrFormat or ErrCorrupt", errors.Is(err, driver.ErrFormat) != errors.Is(err, datastore.ErrCorrupt), true)
			equal(t, "writes", writes.Load(), 0)
		}
	})
}

func TestPrefixesShareAStore(t *testing.T) {
	store := newStrictStore()
	ok(t, store.Put(t.Context(), ds.NewKey("/app/queue-settings"), []byte("theirs")))
	for _, prefix := range []string{"/app/queue", "app/queue2/"} {
		f := open(t, store, datastore.Options{Prefix: prefix})
		f.send(prefix)
		ok(t, f.Close())
	}
	first := attach(t, store, datastore.Options{Prefix: "app//queue"})
	first.holds("/app/queue")
	ok(t, errOf(first.Drop(first.ctx, driver.DropRequest{Queue: "q"})))
	attach(t, store, datastore.Options{Prefix: "/app/queue2"}).holds("app/queue2/")

	keys, _ := store.keys("")
	keys = slices.DeleteFunc(keys, func(key string) bool { return below(key, "/app/queue") || below(key, "/app/queue2") })
	equal(t, "only the other user's key is outside the prefixes", slices.Equal(keys, []string{"/app/queue-settings"}), true)
}

func TestNamespaceThatStripsThePrefixIsRefusedUntouched(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		for outer, prefix := range map[string]string{"/oneq": "", "/app": "/app/queues"} {
			store := newStrictStore()
			wrapped := namespace.Wrap(store, ds.NewKey(outer))
			opts.Prefix = prefix
			refused := func(s ds.Batching) {
				writes := count(store, "put", "delete")
				d, err := datastore.New(t.Context(), s, opts)
				if err == nil {
					ok(t, d.Close())
				}
				mentions(t, err, "namespace")
				equal(t, "is ErrInvalid", errors.Is(err, driver.ErrInvalid), true)
				equal(t, "writes", writes.Load(), 0)
			}
			refused(wrapped)

			// Behind another wrapper, only the listing gives it away.
			hidden := struct{ ds.Batching }{wrapped}
			f := open(t, hidden, opts)
			f.send("a")
			ok(t, f.Close())
			refused(hidden)
			attach(t, store, opts).holds("a")
		}
	})
}

func TestQueuesReopenInANamespace(t *testing.T) {
	store := newStrictStore()
	open(t, namespace.Wrap(store, ds.NewKey("/app")), datastore.Options{}).send("a")
	attach(t, namespace.Wrap(store.crash(none), ds.NewKey("/app")), datastore.Options{}).holds("a")
}

func TestConcurrentCallsOnAnyQueuesShareASync(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	other := f.create("other")
	f.send("to delete", "to read")
	held := f.read(1)

	arrived, release := stall(store, "put")
	var wg sync.WaitGroup
	errs := make([]error, 5)
	wg.Go(func() { _, errs[0] = f.trySend("first") })
	<-arrived
	wg.Go(func() { _, errs[1] = f.trySend("a") })
	wg.Go(func() { _, errs[2] = other.trySend("b") })
	wg.Go(func() { _, errs[3] = f.tryRead(1) })
	wg.Go(func() { _, errs[4] = f.Delete(f.ctx, f.leases(held)) })
	for datastore.Waiting(f.Driver) < 4 {
		runtime.Gosched()
	}
	// Metrics does not wait for the store.
	ok(t, errOf(f.Metrics(f.ctx, driver.MetricsRequest{Queue: "q"})))
	syncs := count(store, "sync")
	release()
	wg.Wait()
	ok(t, errors.Join(errs...))
	equal(t, "syncs for the first call and the four behind it", syncs.Load(), 2)
}

func TestReadCancelledMidWriteIsUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{})
		f.send("a")
		_, release := stall(store, "sync")
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		_, err := f.Read(ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
		equal(t, "Read honours its context", errors.Is(err, context.DeadlineExceeded), true)
		release()
		synctest.Wait()
		msgs := f.read(1)
		sameBodies(t, msgs, "a")
		equal(t, "read count", msgs[0].ReadCount, 1)
	})
}

func TestCallsGoOnDuringACheckpoint(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		store := newStrictStore()
		f := open(t, store, opts)
		f.send("a", "b", "c", "d")
		f.checkpoint()
		f.delete(f.read(3))
		f.send("e", "f")
		msgs := f.read(2)

		// The checkpoint stops where it loads "d", to merge it with the new page.
		arrived, release := stall(store, "get")
		done := make(chan error)
		go func() { done <- datastore.Checkpoint(f.ctx, f.Driver) }()
		<-arrived
		f.delete(msgs[:1])
		f.archive(msgs[1:])
		f.send("g")
		sameBodies(t, f.read(1), "f")
		release()
		ok(t, <-done)

		f.checkpoint()
		f = attach(t, store.crash(none), opts)
		f.holds("f", "g")
		sameBodies(t, f.peek(true), "e")
		sameBodies(t, f.read(2), "g")
	})
}

func TestFailedLoadFailsTheReadAndClaimsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		store := newStrictStore()
		f := open(t, store, opts)
		f.send("a")
		f.checkpoint()
		failAll(store, "get")
		_, err := f.tryRead(1)
		equal(t, "Read fails with the store's error", errors.Is(err, errStore), true)
		store.setHooks(nil, nil)
		equal(t, "read count", f.read(1)[0].ReadCount, 1)
	})
}

func TestNoStoreCallFollowsCloseDuringTraffic(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		if opts.Buffered {
			opts.BufferSize = new(4)
		}
		synctest.Test(t, func(t *testing.T) {
			store := newStrictStore()
			c := queue.New(open(t, store, opts).Driver)
			q, sent := c.Queue("q"), make(chan struct{}, 100)
			var wg sync.WaitGroup
			for range 8 {
				wg.Go(func() {
					for errOf(q.Send(t.Context(), queue.Outgoing{})) == nil && errOf(q.Read(t.Context(), queue.ReadOptions{})) == nil {
						select {
						case sent <- struct{}{}:
						default:
						}
					}
				})
			}
			for range 200 {
				<-sent
			}
			ok(t, c.Close())
			steps := count(store, "put", "delete", "sync", "get", "query")
			wg.Wait()
			time.Sleep(time.Hour)
			equal(t, "calls to the store after Close", steps.Load(), 0)
		})
	})
}
