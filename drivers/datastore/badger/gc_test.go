package badger

import (
	"fmt"
	"math"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
)

func TestKeyDeletedDuringACollectionStaysDeleted(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := openStore(badgerOptions(t.TempDir()).WithSyncWrites(false).WithMemTableSize(1<<20).WithValueLogFileSize(1<<20), true)
	must(err)
	defer func() { must(s.Close()) }()
	ctx, victim := t.Context(), ds.NewKey("victim")

	// The victim is all that is alive in the first value log file.
	must(s.Put(ctx, victim, make([]byte, valueThreshold)))
	for range 40 {
		must(s.Put(ctx, ds.NewKey("dead"), make([]byte, 2*valueThreshold)))
	}
	// The second check for space comes just before the first file is rewritten.
	checks := 0
	s.free = func(string) int64 {
		if checks++; checks == 2 {
			must(s.Delete(ctx, victim))
			// Other traffic pushes the tombstone out of the memtable.
			for i := range 60 {
				must(s.Put(ctx, ds.NewKey(fmt.Sprint(i)), make([]byte, valueThreshold-1000)))
			}
			for s.db.Levels()[0].NumTables == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		return math.MaxInt64
	}
	must(s.CollectGarbage(ctx))
	// As Badger's compactors would in time.
	must(s.db.Flatten(1))
	if has, err := s.Has(ctx, victim); has || err != nil {
		t.Fatalf("for the deleted key, Has gives %t and %v", has, err)
	}
}
