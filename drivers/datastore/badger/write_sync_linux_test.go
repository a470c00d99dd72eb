package badger

import (
	"os"
	"path/filepath"
	"testing"

	ds "github.com/ipfs/go-datastore"
	"golang.org/x/sys/unix"
)

// unsyncedPages counts the pages of a file that are changed in memory only.
func unsyncedPages(t *testing.T, path string) uint64 {
	t.Helper()
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	var stat unix.Cachestat_t
	if err := unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{}, &stat, 0); err != nil {
		t.Skipf("this kernel does not count unsynced pages: %v", err)
	}
	return stat.Dirty + stat.Writeback
}

func TestAWriteOfAnySizeLeavesNothingUnsynced(t *testing.T) {
	s, err := openStore(t.Context(), badgerOptions(t.TempDir()), false)
	must(t, err)
	defer func() { must(t, s.Close()) }()
	if s.syncsValueLog == nil {
		t.Error("this version of Badger syncs its value log at every commit")
	}
	for _, size := range []int{valueThreshold, 0, valueThreshold - 1, valueThreshold, 1, 1 << 20, 1} {
		must(t, s.Put(t.Context(), ds.NewKey("k"), make([]byte, size)))
		for _, path := range []string{s.logs.wal.path(0), s.logs.values.path(0)} {
			if n := unsyncedPages(t, path); n > 0 {
				t.Errorf("after a value of %d bytes, %s has %d unsynced pages", size, filepath.Base(path), n)
			}
		}
	}
}
