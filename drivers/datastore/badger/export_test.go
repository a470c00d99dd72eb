package badger

import ds "github.com/ipfs/go-datastore"

// SetFreeSpace makes an idle store believe that its disk has so many bytes free.
func SetFreeSpace(s ds.Batching, bytes int64) {
	s.(*store).free = func(string) int64 { return bytes }
}

// NewUnsyncedStore is NewStore for a test that writes too often to wait for the disk.
func NewUnsyncedStore(path string) (ds.Batching, error) {
	return openStore(badgerOptions(path).WithSyncWrites(false).WithMemTableSize(1<<20).WithNumLevelZeroTables(1), true)
}
