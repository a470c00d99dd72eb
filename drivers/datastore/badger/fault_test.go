package badger_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/badger"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// loseValues cuts the first value log file of a closed store short.
func loseValues(t *testing.T, dir string) {
	t.Helper()
	ok(t, os.Truncate(filepath.Join(dir, "000001.vlog"), 100))
}

func TestLostValueIsAnErrorAndNotAnEmptyValue(t *testing.T) {
	dir, ctx, key := t.TempDir(), t.Context(), ds.NewKey("k")
	s, err := badger.NewStore(dir)
	ok(t, err)
	ok(t, errors.Join(s.Put(ctx, key, make([]byte, 100<<10)), s.Close()))
	loseValues(t, dir)

	s, err = badger.NewStore(dir)
	ok(t, err)
	defer s.Close()
	_, getErr := s.Get(ctx, key)
	_, sizeErr := s.GetSize(ctx, key)
	results, err := s.Query(ctx, query.Query{})
	ok(t, err)
	defer results.Close()
	_, queryErr := results.Rest()
	for call, err := range map[string]error{"Get": getErr, "GetSize": sizeErr, "Query": queryErr} {
		if !errors.Is(err, datastore.ErrCorrupt) {
			t.Errorf("%s gives %v", call, err)
		}
	}
}

func TestLostValueBlocksNoOtherMessage(t *testing.T) {
	dir := t.TempDir()
	c, q := open(t, dirURL(dir))
	fill(t, q, 1, 300<<10)
	fill(t, q, 1, 1)
	ok(t, c.Close())
	loseValues(t, dir)

	c, q = open(t, dirURL(dir))
	defer c.Close()
	if _, err := q.Read(t.Context(), queue.ReadOptions{}); !errors.Is(err, datastore.ErrCorrupt) {
		t.Fatalf("the first Read gives %v", err)
	}
	drain(t, q, 1, 1)
}

// obstruct keeps Badger from making a file, until remove is called.
func obstruct(t *testing.T, path string) (remove func()) {
	t.Helper()
	ok(t, errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700)))
	return func() { ok(t, os.RemoveAll(path)) }
}

func TestLogFileThatCannotBeMadeFailsCallsUntilItCanAndLosesNothing(t *testing.T) {
	for file, size := range map[string]int{"00002.mem": 30 << 10, "000002.vlog": 1 << 20} {
		t.Run(file, func(t *testing.T) {
			dir := t.TempDir()
			var log storetest.Log
			s := storetest.Must(badger.NewStore(dir))(t)
			c := queue.New(storetest.Must(datastore.New(t.Context(), s, datastore.Options{Logger: log.Logger()}))(t))
			q := storetest.Must(c.Create(t.Context(), "jobs"))(t)
			send := func() bool {
				_, err := q.Send(t.Context(), queue.Outgoing{Body: make([]byte, size)})
				return err == nil
			}
			// The first write of this size readies the next file.
			fill(t, q, 1, size)
			remove := obstruct(t, filepath.Join(dir, file))
			sent := 1
			for ; !log.Has("Badger failed") && send(); sent++ {
				if sent == 1000 {
					t.Fatal("Badger never needed a second file")
				}
			}
			_, err := badger.NewStore(dir)
			refused(t, err, "has it open")
			remove()

			storetest.Eventually(t, "a Send works again", send)
			drain(t, q, sent+1, 100)
			ok(t, errors.Join(c.Close(), s.Close()))
			if !log.Has("Badger failed") || !log.Has(file) {
				t.Fatalf("the log has %q", &log)
			}
		})
	}
}

func TestTableThatACollectionCannotMakeFailsThatCallOnly(t *testing.T) {
	dir, ctx, key := t.TempDir(), t.Context(), ds.NewKey("k")
	s := storetest.Must(badger.NewStore(dir))(t)
	defer func() { ok(t, s.Close()) }()
	ok(t, s.Put(ctx, key, []byte("kept")))
	results := storetest.Must(s.Query(ctx, query.Query{}))(t)
	defer results.Close()
	remove := obstruct(t, filepath.Join(dir, "000001.sst"))
	if s.(ds.GCDatastore).CollectGarbage(ctx) == nil {
		t.Fatal("the collection needed no table")
	}
	remove()
	if value, err := s.Get(ctx, key); string(value) != "kept" {
		t.Fatalf("Get gives %q and %v", value, err)
	}
	ok(t, errors.Join(s.Put(ctx, key, nil), s.(ds.GCDatastore).CollectGarbage(ctx)))
	_, err := results.Rest()
	refused(t, err, "opened again during the query")
}

func TestBatchOfLargeValuesStaysWithinBadgersMap(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	s, err := badger.NewUnsyncedStore(dir)
	ok(t, err)
	b, err := s.Batch(ctx)
	ok(t, err)
	value := make([]byte, 10<<20)
	for i := range 7 {
		ok(t, b.Put(ctx, ds.NewKey(fmt.Sprint(i)), value))
	}
	ok(t, errors.Join(b.Commit(ctx), s.Close()))
	info, err := os.Stat(filepath.Join(dir, "000001.vlog"))
	ok(t, err)
	if info.Size() > 64<<20 {
		t.Fatalf("the file has %d bytes, and Badger maps 64 MiB", info.Size())
	}
}
