//go:build linux || darwin

package badger_test

import (
	"errors"
	"syscall"
	"testing"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/badger"
)

// withoutDescriptors runs f while this process can open no file.
func withoutDescriptors(t *testing.T, f func()) {
	t.Helper()
	var limit syscall.Rlimit
	ok(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	ok(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1, Max: limit.Max}))
	defer func() { ok(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	f()
}

func TestLackOfFileDescriptorsFailsTheCallAndTheNextWorks(t *testing.T) {
	ctx, key, value := t.Context(), ds.NewKey("k"), make([]byte, 30<<10)
	s, err := badger.NewUnsyncedStore(t.TempDir())
	ok(t, err)
	defer s.Close()
	ok(t, s.Put(ctx, key, value))

	var putErr, collectErr, getErr error
	withoutDescriptors(t, func() {
		collectErr = s.(ds.GCDatastore).CollectGarbage(ctx)
		// Enough to need a second memtable.
		for range 100 {
			putErr = s.Put(ctx, key, value)
		}
		_, getErr = s.Get(ctx, key)
	})
	if !errors.Is(putErr, syscall.EMFILE) || !errors.Is(collectErr, syscall.EMFILE) || getErr != nil {
		t.Fatalf("Put gives %v, CollectGarbage %v, and Get %v", putErr, collectErr, getErr)
	}
	ok(t, errors.Join(s.Put(ctx, key, value), s.(ds.GCDatastore).CollectGarbage(ctx)))
}
