package badger

import (
	"context"
	"fmt"
	"testing"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"
	ds "github.com/ipfs/go-datastore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// storeWithOneLiveValue returns the one key that is alive in the first value log file.
func storeWithOneLiveValue(t *testing.T) (*store, ds.Key) {
	t.Helper()
	s, err := openStore(t.Context(), badgerOptions(t.TempDir()).WithSyncWrites(false).WithMemTableSize(1<<20).WithValueLogFileSize(1<<20), true)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	s.stopCollector()
	live := ds.NewKey("live")
	must(t, s.Put(t.Context(), live, make([]byte, valueThreshold)))
	for range 40 {
		must(t, s.Put(t.Context(), ds.NewKey("dead"), make([]byte, 2*valueThreshold)))
	}
	return s, live
}

type hookedContext struct {
	context.Context
	checked func()
}

func (c hookedContext) Err() error {
	c.checked()
	return c.Context.Err()
}

func TestKeyDeletedDuringACollectionStaysDeleted(t *testing.T) {
	s, victim := storeWithOneLiveValue(t)
	ctx := t.Context()
	// The second check of the context comes just before the first file is rewritten.
	checks := 0
	checked := func() {
		if checks++; checks == 2 {
			must(t, s.Delete(ctx, victim))
			// Other traffic pushes the tombstone out of the memtable.
			for i := range 60 {
				must(t, s.Put(ctx, ds.NewKey(fmt.Sprint(i)), make([]byte, valueThreshold-1000)))
			}
			for s.db.Levels()[0].NumTables == 0 {
				time.Sleep(time.Millisecond)
			}
		}
	}
	must(t, s.CollectGarbage(hookedContext{ctx, checked}))
	// As Badger's compactors would in time.
	must(t, s.db.Flatten(1))
	if has, err := s.Has(ctx, victim); has || err != nil {
		t.Fatalf("for the deleted key, Has gives %t and %v", has, err)
	}
}

func TestValueThatACollectionMovesUnderAReadIsStillRead(t *testing.T) {
	s, victim := storeWithOneLiveValue(t)
	snapshot, err := s.flatten()
	must(t, err)
	snapshot.Discard()
	tries, size := 0, 0
	must(t, s.view(t.Context(), victim, func(item *badgerdb.Item) (err error) {
		if tries++; tries == 1 {
			must(t, s.db.RunValueLogGC(discardRatio))
		}
		size, err = valueSize(item)
		return err
	}))
	if tries != 2 || size != valueThreshold {
		t.Fatalf("%d tries gave %d bytes", tries, size)
	}
}
