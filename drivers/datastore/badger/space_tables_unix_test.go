//go:build linux || darwin

package badger

import (
	"fmt"
	"syscall"
	"testing"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/internal/testing/storetest"
)

// Badger's own compactors start at any time, and so may meet a lack of descriptors.
func TestCompactionThatCannotMakeItsTableWaitsAndLosesNothing(t *testing.T) {
	ctx := t.Context()
	s := storetest.Must(openStore(ctx, badgerOptions(t.TempDir()).WithSyncWrites(false).WithMemTableSize(1<<20), true))(t)
	defer func() { must(t, s.Close()) }()
	var log storetest.Log
	s.Attach(log.Logger())
	const keys = 100
	put := func() {
		for i := range keys {
			must(t, s.Put(ctx, ds.NewKey(fmt.Sprint(i)), make([]byte, valueThreshold/2)))
		}
	}
	put()
	must(t, s.CollectGarbage(ctx))
	put()
	storetest.Eventually(t, "level 0 has a table", func() bool { return s.db.Levels()[0].NumTables > 0 })

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	restore := func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
	defer restore()
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1, Max: limit.Max}))
	compacted := make(chan error, 1)
	go func() { compacted <- s.db.Flatten(1) }()
	storetest.Eventually(t, "the compaction waits or ends", func() bool { return log.Has("waiting until it can write a table") || len(compacted) > 0 })
	restore()
	must(t, <-compacted)
	for i := range keys {
		storetest.Must(s.Get(ctx, ds.NewKey(fmt.Sprint(i))))(t)
	}
}
