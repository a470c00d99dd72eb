package datastore_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore"
)

// damage flips a bit in the first record of a kind that holds text, and returns
// its key and a check that the damaged bytes are kept.
func damage(t *testing.T, store *strictStore, kind, text string) (key string, checkKept func()) {
	t.Helper()
	keys, _ := store.keys("/oneq/" + kind + "/")
	for _, key := range keys {
		value, err := store.Get(t.Context(), ds.NewKey(key))
		ok(t, err)
		if i := bytes.LastIndex(value[:len(value)-1], []byte(text)); i >= 0 {
			value[i] ^= 1
			ok(t, store.Put(t.Context(), ds.NewKey(key), value))
			return key, func() {
				t.Helper()
				kept, err := store.Get(t.Context(), ds.NewKey(strings.Replace(key, "/oneq/", "/oneq/corrupt/", 1)))
				ok(t, err)
				equal(t, "the copy has the damaged bytes", bytes.Equal(kept, value), true)
			}
		}
	}
	t.Fatalf("no %s record holds %q", kind, text)
	return "", nil
}

func TestCorruptMessageIsNamedAndKeptAndBlocksNoOther(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		store := newStrictStore()
		f := open(t, store, opts)
		f.send("first", "second", "third")
		ok(t, f.Close())
		key, checkKept := damage(t, store, "segment", "second")

		f = attach(t, store, opts)
		_, err := f.tryRead(3)
		equal(t, "is ErrCorrupt", errors.Is(err, datastore.ErrCorrupt), true)
		mentions(t, err, key, "message 2")
		msgs := f.read(3)
		sameBodies(t, msgs, "first", "third")
		equal(t, "read count", msgs[0].ReadCount, 1)
		f.delete(msgs)
		ok(t, f.Close())
		checkKept()
		mentions(t, attach(t, store, opts).log, "corrupt records")
	})
}

func TestCompactionDoesNotHideDamage(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("first")
	f.checkpoint()
	damage(t, store, "segment", "first")
	f.send("second")
	f.checkpoint()
	_, err := f.tryRead(2)
	equal(t, "is ErrCorrupt", errors.Is(err, datastore.ErrCorrupt), true)
	f.holds("second")
}

func TestMissingSegmentIsNamedAndBlocksNoOther(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	bodies := numbered(2, 200<<10)
	f.send(bodies...)
	f.checkpoint()
	keys, _ := store.keys("/segment/")
	ok(t, store.Delete(f.ctx, ds.NewKey(keys[0])))
	_, err := f.tryRead(2)
	mentions(t, err, keys[0])
	f.holds(bodies[1])
}

func TestCorruptIndexRepeatsMessagesRatherThanLoseThem(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("deleted", "leased", "waiting")
	f.checkpoint()
	old := f.read(2)
	f.delete(old[:1])
	ok(t, f.Close())
	key, checkKept := damage(t, store, "index", "")

	f = attach(t, store, datastore.Options{})
	mentions(t, f.log, key)
	sameBodies(t, f.read(3), "deleted", "leased", "waiting")
	res, err := f.Delete(f.ctx, f.leases(old[1:]))
	ok(t, err)
	equal(t, "the old lease holds", res.Held[0], false)
	ok(t, f.Close())
	checkKept()
	attach(t, store, datastore.Options{}).holds("deleted", "leased", "waiting")
}

func TestCorruptLogRecordSparesTheOthers(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("first")
	f.send("second")
	f.send("third")
	last := f.send("fourth")[0]
	store = store.crash(none)
	key, checkKept := damage(t, store, "log", "second")
	damage(t, store, "log", "fourth")

	f = attach(t, store, datastore.Options{})
	mentions(t, f.log, key)
	f.holds("first", "third")
	equal(t, "the next ID is new", f.send("next")[0] > last, true)
	ok(t, f.Close())
	checkKept()
}

func TestCorruptHeadFallsBackOnItsCopy(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("a")
	ok(t, f.Close())
	key, checkKept := damage(t, store, "head", "oneq")

	f = attach(t, store, datastore.Options{})
	mentions(t, f.log, key)
	f.holds("a")
	ok(t, f.Close())
	checkKept()
	ok(t, store.Delete(f.ctx, ds.NewKey("/oneq/head/0000000000000001")))
	attach(t, store, datastore.Options{}).holds("a")
}

func TestCorruptArchivedMessageSparesTheOthers(t *testing.T) {
	store := newStrictStore()
	f := open(t, store, datastore.Options{})
	f.send("first", "second", "third")
	f.archive(f.read(3))
	f.checkpoint()
	key, checkKept := damage(t, store, "archive", "second")
	sameBodies(t, f.peek(true), "first", "third")
	mentions(t, f.log, key)
	checkKept()
}

// Some stores report damage as an error, and never hand over the bytes.
func TestUnreadableRecordBlocksNoCheckpoint(t *testing.T) {
	for _, kind := range []string{"/segment/", "/archive/"} {
		t.Run(strings.Trim(kind, "/"), func(t *testing.T) {
			store := newStrictStore()
			f := open(t, store, datastore.Options{Buffered: true})
			f.send("archived first", "archived second", "old")
			f.archive(f.read(1))
			f.checkpoint()
			f.archive(f.read(1))
			f.send("new")
			store.setHooks(func(_ context.Context, op, key string) error {
				if op == "get" && strings.Contains(key, kind) {
					return errStore
				}
				return nil
			}, nil)
			f.checkpoint()
			mentions(t, f.log, kind)
			store.setHooks(nil, nil)

			for _, f := range []*fixture{f, attach(t, store.crash(none), datastore.Options{})} {
				f.holds("old", "new")
				sameBodies(t, f.peek(true), "archived first", "archived second")
			}
		})
	}
}
