package badger_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
	dstest "github.com/ipfs/go-datastore/test"

	"github.com/oneq-go/queue/drivers/datastore/badger"
)

func newStore(t *testing.T) ds.Batching {
	t.Helper()
	s, err := badger.NewStore(t.TempDir())
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

// Without the race detector the suite makes some 300,000 single writes. It
// never reopens the store, so it cannot tell that they are not synced.
func TestGoDatastoreSuite(t *testing.T) {
	t.Parallel()
	s, err := badger.NewUnsyncedStore(t.TempDir())
	ok(t, err)
	dstest.SubtestAll(t, s)
	ok(t, s.Close())
}

func TestBatchLargerThanOneTransactionAndLargeValues(t *testing.T) {
	s, ctx := newStore(t), t.Context()
	b, err := s.Batch(ctx)
	ok(t, err)
	const n = 300
	value := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, i*200) }
	for i := range n {
		ok(t, b.Put(ctx, ds.NewKey(fmt.Sprint(i)), value(i)))
	}
	if has, err := s.Has(ctx, ds.NewKey("0")); has || err != nil {
		t.Fatalf("before Commit, Has gives %t and %v", has, err)
	}
	ok(t, b.Commit(ctx))
	for i := range n {
		got, err := s.Get(ctx, ds.NewKey(fmt.Sprint(i)))
		ok(t, err)
		size, err := s.GetSize(ctx, ds.NewKey(fmt.Sprint(i)))
		if err != nil || size != len(got) || !bytes.Equal(got, value(i)) {
			t.Fatalf("value %d has %d bytes, and GetSize gives %d and %v", i, len(got), size, err)
		}
	}
	refused(t, s.Put(ctx, ds.NewKey("huge"), make([]byte, 31<<20+1)), "up to 31 MiB")
}

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want one line that says %q", err, cause)
	}
}

func TestClosedStoreFailsCallsAndOpenQueries(t *testing.T) {
	s, ctx, key := newStore(t), t.Context(), ds.NewKey("k")
	ok(t, s.Put(ctx, key, []byte("v")))
	results, err := s.Query(ctx, query.Query{})
	ok(t, err)
	ok(t, s.Close())

	_, err = results.Rest()
	refused(t, err, "closed")
	ok(t, results.Close())
	_, err = s.Get(ctx, key)
	refused(t, err, "closed")
	refused(t, s.Put(ctx, key, nil), "closed")
	refused(t, s.(ds.GCDatastore).CollectGarbage(ctx), "closed")
}
