package badger

import (
	"context"

	ds "github.com/ipfs/go-datastore"
)

// NewUnsyncedStore is NewStore for a test that writes too often to wait for the disk.
func NewUnsyncedStore(path string) (ds.Batching, error) {
	return openStore(context.Background(), badgerOptions(path).WithSyncWrites(false).WithMemTableSize(1<<20).WithNumLevelZeroTables(1), true)
}
