package datastore_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

// written opens a copy of the store as a crash at this moment would leave it.
func written(t *testing.T, store *strictStore) *fixture {
	t.Helper()
	synctest.Wait()
	return attach(t, store.crash(none), datastore.Options{})
}

func TestMessageThatIsSoonDeletedNeverTouchesTheStore(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{Buffered: true, BufferSize: new(100)})
	steps := count(store, "put", "delete", "sync", "get", "query")
	// More than the buffer holds, in number and in bytes.
	for range 600 {
		f.send(strings.Repeat("x", 64<<10))
		f.delete(f.read(1))
	}
	equal(t, "calls to the store", steps.Load(), 0)
}

func TestBufferIsWrittenWhenFullOnFlushAndOnClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true, BufferSize: new(3)})
		f.send("a", "b")
		written(t, store).holds()
		f.send("c")
		written(t, store).holds("a", "b", "c")
		f.send("d")
		ok(t, errOf(f.Flush(f.ctx, driver.FlushRequest{})))
		written(t, store).holds("a", "b", "c", "d")
		f.send("e")
		sameBodies(t, f.read(9), "a", "b", "c", "d", "e")
		ok(t, f.Close())
		written(t, store).holds("a", "b", "c", "d", "e")
	})
}

func TestBufferIsWrittenOnceAQueueIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true})
		busy := f.create("busy")
		for _, body := range []string{"a", "b", "c"} {
			f.send(body)
			time.Sleep(59 * time.Second)
			written(t, store).holds()
		}
		// Neither another queue's traffic nor an empty poll counts as activity.
		busy.send("x")
		f.create("empty").read(1)
		time.Sleep(time.Second)
		written(t, store).holds("a", "b", "c")
	})
}

func TestZeroTurnsOffTheSizeAndTheIdleTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true, BufferSize: new(0), IdleWriteTime: new(time.Duration(0))})
		f.send(numbered(40_000, 1)...)
		time.Sleep(24 * time.Hour)
		written(t, store).holds()
	})
}

func TestFullBufferOnASlowStoreSlowsSenders(t *testing.T) {
	for name, c := range map[string]struct{ bufferSize, bodySize, accepted int }{
		"by number": {10, 1, 20},
		"by bytes":  {0, 4 << 20, 16},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newStrictStore()
				f := open(t, store, datastore.Options{Buffered: true, BufferSize: &c.bufferSize})
				_, release := stall(store, "put")
				var sent atomic.Int64
				body, done := strings.Repeat("x", c.bodySize), make(chan error)
				go func() {
					var err error
					for ; err == nil && sent.Load() <= int64(c.accepted); sent.Add(1) {
						_, err = f.trySend(body)
					}
					done <- err
				}()
				synctest.Wait()
				equal(t, "sends accepted", sent.Load(), int64(c.accepted))

				ctx, cancel := context.WithTimeout(f.ctx, time.Second)
				defer cancel()
				_, err := f.Send(ctx, driver.SendRequest{Queue: "q", Messages: outgoing("late")})
				equal(t, "a waiting Send honours its context", errors.Is(err, context.DeadlineExceeded), true)
				equal(t, "messages read meanwhile", len(f.read(1)), 1)
				release()
				ok(t, <-done)
			})
		})
	}
}

func TestFullBufferOnAFailingStoreFailsTheSendAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true, BufferSize: new(1)})
		failAll(store, "put")
		f.send("a", "b")
		synctest.Wait()
		mentions(t, f.log, errStore.Error())
		_, err := f.trySend("c")
		equal(t, "Send says why, and that it stored nothing", errors.Is(err, errStore) && errors.Is(err, driver.ErrNotStored), true)

		store.setHooks(nil, nil)
		time.Sleep(time.Second)
		written(t, store).holds("a", "b")
		f.send("d")
		f.holds("a", "b", "d")
	})
}

func TestCloseThatTimesOutCountsWhatWasNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true})
		f.send("written")
		f.checkpoint()
		f.send("a", "b", "c")
		stall(store, "put")
		start := time.Now()
		mentions(t, f.Close(), "3 messages were not written", "close timeout")
		equal(t, "time to give up", time.Since(start), 10*time.Second)
		written(t, store).holds("written")
	})
}

func TestCloseWithNoTimeoutWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true, CloseTimeout: new(time.Duration(0))})
		f.send("a")
		_, release := stall(store, "put")
		time.AfterFunc(time.Hour, release)
		ok(t, f.Close())
		written(t, store).holds("a")
	})
}

func TestDedupReturnsTheFirstID(t *testing.T) {
	f := open(t, newStrictStore(), datastore.Options{Buffered: true, DedupCacheSize: 2})
	// The second "a" makes "b" the least recent, which "c" then pushes out.
	if ids := f.send("a", "b", "a", "c", "a", "b"); !slices.Equal(ids, []int64{1, 2, 1, 3, 1, 4}) {
		t.Fatalf("IDs are %v", ids)
	}
	f.holds("a", "b", "c", "b")
	other := f.create("other")
	other.send("b")
	other.holds("b")

	f.checkpoint()
	f.send("d")
	res, err := f.Purge(f.ctx, driver.PurgeRequest{Queue: "q"})
	ok(t, err)
	equal(t, "purged from store and buffer", res.Removed, 5)
	f.send("d")
	f.holds("d")
}

func TestCrashThatLosesTheBufferReusesNoIDOrReceipt(t *testing.T) {
	inBothModes(t, func(t *testing.T, next datastore.Options) {
		store := newStrictStore()
		f := open(t, store, datastore.Options{Buffered: true})
		f.send("written")
		f.checkpoint()
		before := f.read(1)
		lost := f.send("lost")[0]

		f = attach(t, store.crash(none), next)
		after := f.read(2)
		sameBodies(t, after, "written")
		res, err := f.Delete(f.ctx, f.leases(before))
		ok(t, err)
		equal(t, "the lost Read's lease holds", res.Held[0], false)
		f.delete(after)
		equal(t, "the next ID is new", f.send("next")[0] > lost, true)
	})
}

func TestIDsStayReservedWhenNoMessageIsEverWritten(t *testing.T) {
	store := newStrictStore()
	opts := datastore.Options{Buffered: true}
	f := open(t, store, opts)
	datastore.SpendIDs(f.Driver, "q", 2)
	var last int64
	for range 5 {
		last = f.send("soon deleted")[0]
		f.delete(f.read(1))
	}
	equal(t, "the next ID is new", attach(t, store.crash(none), opts).send("next")[0] > last, true)
}

func TestPurgeKeepsWhatWasArchivedOrMovedJustBefore(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{Buffered: true})
	f.create("dead")
	f.send("archived", "moved", "purged")
	f.checkpoint()
	msgs := f.read(2)
	f.archive(msgs[:1])
	f.allHeld(f.Move(f.ctx, driver.MoveRequest{Queue: "q", Leases: f.leases(msgs[1:]).Leases, To: "dead", Messages: outgoing("moved")}))
	ok(t, errOf(f.Purge(f.ctx, driver.PurgeRequest{Queue: "q"})))

	f = attach(t, store.crash(none), datastore.Options{})
	f.holds()
	sameBodies(t, f.peek(true), "archived")
	f.on("dead").holds("moved")
}

func TestCheckpointsThatKeepFailingDoNotFillTheStore(t *testing.T) {
	for name, failed := range map[string]string{"a record": "/index/", "the head": "/head/"} {
		t.Run(name, func(t *testing.T) {
			store := newStrictStore()
			f := open(t, store, datastore.Options{Buffered: true})
			// Many pages, so that a torn batch has written some.
			bodies := numbered(8, 130<<10)
			f.send(bodies...)
			store.setHooks(nil, func(_ context.Context, op, key string) error {
				if op == "put" && strings.Contains(key, failed) {
					return errStore
				}
				return nil
			})
			for range 20 {
				equal(t, "Flush fails", errors.Is(errOf(f.Flush(f.ctx, driver.FlushRequest{})), errStore), true)
				if keys, _ := store.keys("/oneq/"); len(keys) > 2*len(bodies)+2 {
					t.Fatalf("the store holds %d records, more than one checkpoint's", len(keys))
				}
				// The failed checkpoint may count, but only whole.
				if got := attach(t, store.crash(func() bool { return true }), datastore.Options{}).peek(false); len(got) > 0 {
					sameBodies(t, got, bodies...)
				}
			}
			store.setHooks(nil, nil)
			ok(t, f.Close())
			attach(t, store.crash(none), datastore.Options{}).holds(bodies...)
		})
	}
}
