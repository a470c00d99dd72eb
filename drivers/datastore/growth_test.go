package datastore_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/internal/testing/footprint"
)

func atMost(t *testing.T, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %d, want at most %d", what, got, limit)
	}
}

func TestLargeBacklogCostsLittleToOpenHoldAndRead(t *testing.T) {
	const n = 100_000
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send(numbered(n, 32)...)
	ok(t, f.Close())

	store.setHooks(func(_ context.Context, op, key string) error {
		if op == "get" && strings.Contains(key, "/segment/") {
			t.Errorf("opening reads the bodies in %s", key)
		}
		return nil
	}, nil)
	before := footprint.Heap()
	f = attach(t, store, datastore.Options{})
	atMost(t, "bytes of heap for a message", int(footprint.Heap()-before)/n, 63)

	steps := count(store, "get", "query")
	ok(t, errOf(f.Metrics(f.ctx, driver.MetricsRequest{Queue: "q"})))
	equal(t, "keys that Metrics reads", steps.Load(), 0)
	sameBodies(t, f.read(1), numbered(1, 32)...)
	equal(t, "keys that one Read reads", steps.Load(), 1)
}

func TestSegmentIsReadAheadOnlyWhenTheNextReadNeedsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{})
		bodies := numbered(2000, 1)
		f.send(bodies...)
		f.checkpoint()
		gets := count(store, "get")
		// A segment holds 512.
		for i, want := range []int64{1, 2, 2, 2, 3} {
			sameBodies(t, f.read(200), bodies[i*200:][:200]...)
			synctest.Wait()
			equal(t, "segments read", gets.Load(), want)
		}
	})
}

func TestStalledReadAheadDoesNotKeepCloseFromWriting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true})
		bodies := numbered(1024, 1)
		f.send(bodies...)
		f.checkpoint()
		f.read(1)
		arrived, _ := stall(store, "get")
		f.read(500)
		<-arrived
		f.send("last")
		ok(t, f.Close())
		attach(t, store.crash(none), datastore.Options{}).holds(append(bodies, "last")...)
	})
}

func TestReadThatOthersKeepOvertakingHoldsNoSegmentThatTheyTook(t *testing.T) {
	const size, rounds = 512 << 10, 48
	store := newStrictStore()
	f := open(t, store, datastore.Options{Buffered: true})
	bodies := numbered(rounds+1, size)
	f.send(bodies...)
	f.checkpoint()

	// Each time the slow Read has loaded a segment, another takes its message.
	type slow struct{}
	var heaps []int
	store.setHooks(nil, func(ctx context.Context, op, _ string) error {
		if op == "get" && ctx.Value(slow{}) != nil && len(heaps) < rounds {
			f.read(1)
			heaps = append(heaps, int(footprint.Heap()))
		}
		return nil
	})
	res, err := f.Read(context.WithValue(f.ctx, slow{}, true), driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
	ok(t, err)
	sameBodies(t, res.Messages, bodies[rounds])
	atMost(t, "bytes that the heap grew by", heaps[rounds-1]-heaps[0], rounds/2*size)
}

func TestOldMessagesPinOnlyTheirOwnBytes(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		store := newStrictStore()
		f := open(t, store, opts)
		var kept []string
		for range 10 {
			bodies := numbered(2000, 256)
			f.send(bodies...)
			f.checkpoint()
			for batch := range slices.Chunk(f.read(2000), 500) {
				kept = append(kept, string(batch[0].Body))
				f.delete(batch[1:])
			}
			f.checkpoint()
		}
		f.holds(kept...)
		keys, bytes := store.keys("")
		atMost(t, "bytes stored", bytes, 2*300*len(kept))
		atMost(t, "keys", len(keys), 8)
	})
}

func TestEmptiedQueueLeavesNothingToWalk(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		store := newStrictStore()
		f := open(t, store, opts)
		f.send(numbered(20_000, 1)...)
		f.checkpoint()
		for range 2 {
			f.delete(f.read(10_000))
		}
		for range 2 {
			steps := count(store, "get", "query")
			equal(t, "messages", len(f.read(1)), 0)
			f.send("one")
			f.delete(f.read(1))
			equal(t, "keys read", steps.Load(), 0)
			ok(t, f.Close())
			keys, _ := store.keys("")
			equal(t, "keys left", len(keys), 2)
			f = attach(t, store, opts)
		}
	})
}

func TestSingleSendsAndArchivesEndUpInFewRecords(t *testing.T) {
	store := newStrictStore()
	bodies := numbered(300, 256)
	for _, body := range bodies {
		f := open(t, store, datastore.Options{})
		f.send(body)
		other := f.create("other")
		other.send(body)
		other.archive(other.read(1))
		ok(t, f.Close())
	}
	f := attach(t, store, datastore.Options{})
	f.holds(bodies...)
	sameBodies(t, f.on("other").peek(true), bodies...)
	keys, _ := store.keys("")
	atMost(t, "keys", len(keys), 16)
}

func TestLogStaysShortWithoutAnyCallForACheckpoint(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	for range 4200 {
		f.send("x")
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if keys, _ := store.keys("/log/"); len(keys) < 200 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%d log records remain", len(keys))
		}
	}
}

func TestExtendingALeaseDoesNotRewriteTheBody(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send(strings.Repeat("x", 1<<20))
	f.checkpoint()
	segments, _ := store.keys("/segment/")
	leases := f.leases(f.read(1)).Leases
	for range 3 {
		f.allHeld(f.SetVisibility(f.ctx, driver.SetVisibilityRequest{Queue: "q", Leases: leases, Visibility: time.Minute}))
		_, bytes := store.keys("/log/")
		atMost(t, "bytes logged", bytes, 200)
		f.checkpoint()
	}
	after, _ := store.keys("/segment/")
	equal(t, "the segment is the same", slices.Equal(after, segments), true)
}

func TestArchiveStaysOutOfMemory(t *testing.T) {
	const n = 30_000
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	bodies := numbered(n, 32)
	f.send(bodies...)
	// Newest first, so that the runs are not written in ID order.
	batches := slices.Collect(slices.Chunk(slices.Concat(f.read(n/3), f.read(n/3), f.read(n/3)), n/6))
	for _, batch := range slices.Backward(batches) {
		f.archive(batch)
		f.checkpoint()
	}
	ok(t, f.Close())

	before := footprint.Heap()
	steps := count(store, "get")
	f = attach(t, store, datastore.Options{})
	atMost(t, "bytes of heap for an archived message", int(footprint.Heap()-before)/n, 4)
	equal(t, "keys read to open, which are the heads", steps.Load(), 2)
	res, err := f.Peek(f.ctx, driver.PeekRequest{Queue: "q", Archived: true, After: n / 2, Max: 1})
	ok(t, err)
	sameBodies(t, res.Messages, bodies[n/2])
	equal(t, "keys read after one Peek", steps.Load(), 3)
	sameBodies(t, f.peek(true), bodies...)
}
