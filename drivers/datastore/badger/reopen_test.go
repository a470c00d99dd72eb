package badger

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
)

// storeThatWillBreak cannot start its second memtable.
func storeThatWillBreak(t *testing.T) *store {
	t.Helper()
	dir := t.TempDir()
	s, err := openStore(t.Context(), badgerOptions(dir).WithSyncWrites(false).WithMemTableSize(1<<20), true)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	// This write preallocates the next log, so that Badger and not the adapter meets the obstacle.
	must(t, s.Put(t.Context(), ds.NewKey("first"), make([]byte, valueThreshold/2)))
	must(t, os.RemoveAll(filepath.Join(dir, "00002.mem")))
	s.nextOpen = time.Now().Add(time.Hour)
	s.Attach(slog.New(slog.DiscardHandler))
	must(t, os.Mkdir(filepath.Join(dir, "00002.mem"), 0o700))
	return s
}

func writeUntilRefused(t *testing.T, s *store, writer int) {
	t.Helper()
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = s.Put(t.Context(), ds.NewKey(fmt.Sprint(writer, "-", i)), make([]byte, valueThreshold/2))
	}
	wantBroken(t, err)
}

func wantBroken(t *testing.T, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "opens it again") {
		t.Errorf("got %v, want the error of a broken store", err)
	}
}

func TestWritesBesideTheOneThatBreaksBadgerFailAndTheProcessLives(t *testing.T) {
	for range 10 {
		s := storeThatWillBreak(t)
		var writers sync.WaitGroup
		for i := range 16 {
			writers.Go(func() { writeUntilRefused(t, s, i) })
		}
		writers.Wait()
	}
}

func TestLookupThatABreakingWriteOvertakesFailsWithoutAPanic(t *testing.T) {
	s := storeThatWillBreak(t)
	wantBroken(t, s.withDB(t.Context(), func() error {
		txn := s.db.NewTransaction(false)
		defer txn.Discard()
		writeUntilRefused(t, s, 0)
		_, err := txn.Get([]byte("/k"))
		return err
	}))
}
