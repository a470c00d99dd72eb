package badger

import (
	"reflect"

	badgerdb "github.com/dgraph-io/badger/v4"
)

// With SyncWrites, Badger syncs two files at every commit: the value log, and then the write-ahead
// log. It does so even if the commit has no value for the value log, which is true of most. Syncing
// an unchanged file still flushes the drive's cache, and that takes about a third of such a commit.
//
// Badger has no option for one file alone. Turning SyncWrites off and syncing here would not do,
// because a pointer could then reach the disk before its value, also when Badger rewrites a file.

// valueLogSyncSetting returns the address of the value log's private copy of SyncWrites, which
// decides nothing about the write-ahead log. It returns nil if this version of Badger has no such copy.
func valueLogSyncSetting(db *badgerdb.DB) *bool {
	v := reflect.ValueOf(db).Elem()
	for _, name := range []string{"vlog", "opt", "SyncWrites"} {
		// A pointer on this path could lead to options that the write-ahead log shares.
		if v.Kind() != reflect.Struct {
			return nil
		}
		v = v.FieldByName(name)
	}
	if v.Kind() != reflect.Bool {
		return nil
	}
	return (*bool)(v.Addr().UnsafePointer())
}

// commitSynced commits a transaction, and syncs only the logs that it changes. The caller must
// hold writeMu, so that Badger makes no other write meanwhile.
func (s *store) commitSynced(txn *transaction) error {
	if syncs := s.syncsValueLog; syncs != nil && *syncs && txn.logged.values == 0 {
		*syncs = false
		defer func() { *syncs = true }()
	}
	return txn.Commit()
}
