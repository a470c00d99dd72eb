package datastore_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore"
)

// checkResurrectedRecords opens what a crash would leave of store, with each record that
// was ever deleted put back in turn, and then with all of them.
func checkResurrectedRecords(t *testing.T, store *strictStore, opts datastore.Options) {
	t.Helper()
	store = store.crash(func() bool { return true })
	f := attach(t, store.crash(none), opts)
	want := observe(f)
	ok(t, f.Close())

	all := slices.Sorted(maps.Keys(store.deleted))
	for _, strays := range append(slices.Collect(slices.Chunk(all, 1)), all) {
		s := store.crash(none)
		for _, key := range strays {
			ok(t, s.Put(t.Context(), ds.NewKey(key), store.deleted[key]))
		}
		f := attach(t, s, opts)
		if got := observe(f); got != want {
			t.Fatalf("with %v back, the store holds\n%s\nwant\n%s", strays, got, want)
		}
		for _, key := range strays {
			left, _ := s.keys(key)
			equal(t, "copies of "+key+" after opening", len(left), 0)
		}
		ok(t, f.Close())
		equal(t, "log", f.log.String(), "")
	}
}

func TestDeletedRecordThatComesBackChangesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		var deleted []string
		for _, steps := range [][]step{messageScript(), groupScript()} {
			store := newStrictStore()
			p := &scriptRun{fixture: attach(t, store, opts).on("a")}
			for _, s := range steps {
				ok(t, s.run(p))
				if s.durable {
					checkResurrectedRecords(t, store, opts)
				}
			}
			ok(t, p.Close())
			checkResurrectedRecords(t, store, opts)
			deleted = slices.AppendSeq(deleted, maps.Keys(store.deleted))
		}
		mentions(t, deleted, "/segment/", "/index/", "/archive/", "/named/", "/timed/")
		if !opts.Buffered {
			mentions(t, deleted, "/log/", "/part/")
		}
	})
}

func TestLogRecordOfAFailedCallThatComesBackChangesNothing(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("before")
	failWrites(store, 1, 1, true)
	mentions(t, errOf(f.trySend("failed")), errStore.Error())
	f.send("after")
	// The record is deleted after the first head, and the second head no longer knows of it.
	f.create("second").create("third")
	equal(t, "records deleted", len(store.deleted), 1)
	checkResurrectedRecords(t, store, datastore.Options{})
}

// No head knows the numbers of these records, so a later process might reuse them.
func TestRecordOfAFailedCheckpointThatComesBackChangesNothing(t *testing.T) {
	for name, reopen := range map[string]bool{"after a head": false, "before any head": true} {
		t.Run(name, func(t *testing.T) {
			store := newStrictStore()
			f := open(t, store, datastore.Options{})
			if reopen {
				ok(t, f.Close())
				f = attach(t, store, datastore.Options{})
			}
			f.send("deleted")
			failWrites(store, 2, 2, true)
			mentions(t, datastore.Checkpoint(f.ctx, f.Driver), errStore.Error())
			store.setHooks(func(_ context.Context, op, key string) error {
				if op == "put" && !strings.Contains(key, "/head/") {
					return errStore
				}
				return nil
			}, nil)
			mentions(t, datastore.Checkpoint(f.ctx, f.Driver), errStore.Error())
			equal(t, "records deleted", len(store.deleted), 2)

			store = store.crash(none)
			f = attach(t, store, datastore.Options{})
			f.delete(f.read(1))
			f.create("other")
			checkResurrectedRecords(t, store, datastore.Options{})
		})
	}
}

func TestHeadGrowsByAFewBytesASegmentAtMost(t *testing.T) {
	const segments = 100
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	_, empty := store.keys("/head/")
	// Log records come between the segments, which is the costly case.
	for _, body := range numbered(segments, 130<<10) {
		f.send(body)
		f.checkpoint()
	}
	keys, _ := store.keys("/segment/")
	equal(t, "segments", len(keys), segments)
	_, full := store.keys("/head/")
	atMost(t, "bytes of both heads for a segment", (full-empty)/segments, 4)
}
