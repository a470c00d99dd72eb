package badger

import (
	"context"
	"errors"
	"fmt"

	badgerdb "github.com/dgraph-io/badger/v4"
	ds "github.com/ipfs/go-datastore"
)

const (
	// maxKey is Badger's limit on key length. The adapter checks the limits itself,
	// because Badger's errors include a dump of the key or value.
	maxKey = 65000
	// maxValue is the largest value that fits in the memory map of a value log file of the
	// usual size.
	maxValue = valueLogBytes - 1<<20
	// entryOverhead is the most that Badger adds to an entry in its logs.
	entryOverhead = 48
	// deleteReserveBytes is disk space that only deletions may use, because deleting is
	// the only way to free more.
	deleteReserveBytes = 256 << 10
)

func (s *store) Put(ctx context.Context, key ds.Key, value []byte) error {
	return s.write(ctx, []write{{key: key, value: value}})
}

func (s *store) Delete(ctx context.Context, key ds.Key) error {
	return s.write(ctx, []write{{key: key, delete: true}})
}

type write struct {
	key    ds.Key
	value  []byte
	delete bool
}

// batch holds its writes until Commit. Badger's own WriteBatch is not used, because it
// starts writing at once, and leaks if it is never committed.
type batch struct {
	store  *store
	writes []write
}

func (s *store) Batch(context.Context) (ds.Batch, error) {
	return &batch{store: s}, nil
}

func (b *batch) Put(_ context.Context, key ds.Key, value []byte) error {
	b.writes = append(b.writes, write{key: key, value: value})
	return nil
}

func (b *batch) Delete(_ context.Context, key ds.Key) error {
	b.writes = append(b.writes, write{key: key, delete: true})
	return nil
}

func (b *batch) Commit(ctx context.Context) error {
	err := b.store.write(ctx, b.writes)
	if err == nil {
		b.writes = nil
	}
	return err
}

func (s *store) write(ctx context.Context, writes []write) error {
	largest := int(min(maxValue, s.space.valueLogFileBytes))
	for _, w := range writes {
		if key := w.key.String(); len(key) > maxKey || len(w.value) > largest {
			return fmt.Errorf("key %.60q: Badger takes keys of up to %d bytes and values of up to %d MiB", key, maxKey, largest>>20)
		}
	}
	return s.withDB(ctx, func() error {
		for len(writes) > 0 {
			n, err := s.commit(writes)
			if err != nil {
				return err
			}
			writes = writes[n:]
		}
		return nil
	})
}

// transaction is a Badger transaction that counts the bytes that it writes and frees.
type transaction struct {
	*badgerdb.Txn
	logged logSizes
	puts   bool
	// deleted counts the bytes that the transaction frees. dead counts the part of those
	// bytes that is in the value log.
	deleted, dead int64
}

func (t *transaction) add(w write) (err error) {
	key := w.key.Bytes()
	old := int64(-1)
	if w.delete || len(w.value) >= valueThreshold {
		if item, err := t.Get(key); err == nil {
			old = item.ValueSize()
		}
	}
	if w.delete {
		err = t.Delete(key)
	} else {
		err = t.Set(key, w.value)
	}
	if err != nil {
		return err
	}
	entry := int64(entryOverhead + len(key))
	if old >= 0 {
		t.deleted += entry + old
	}
	if old >= valueThreshold {
		t.dead += old
	}
	t.puts = t.puts || !w.delete
	if t.logged.wal += entry; len(w.value) < valueThreshold {
		t.logged.wal += int64(len(w.value))
	} else {
		t.logged.values += entry + int64(len(w.value))
	}
	return nil
}

// commit commits as many of the writes as fit in one transaction, and returns their
// number.
func (s *store) commit(writes []write) (n int, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.checkWrite(); err != nil {
		return 0, err
	}
	txn := transaction{Txn: s.db.NewTransaction(true), logged: logSizes{wal: entryOverhead}}
	defer txn.Discard()
	// Keep a transaction smaller than a value log file. Badger maps a file at twice its
	// size, and starts a new file only between transactions.
	limit := s.space.valueLogFileBytes - s.space.valueLogFileBytes/64
	for ; n < len(writes); n++ {
		w := writes[n]
		if n > 0 && txn.logged.values+int64(entryOverhead+len(w.key.String())+len(w.value)) > limit {
			break
		}
		if err := txn.add(w); n > 0 && errors.Is(err, badgerdb.ErrTxnTooBig) {
			break
		} else if err != nil {
			return 0, err
		}
	}
	if err := s.logs.prepare(txn.logged, s.bytesToKeepFree(&txn)); err != nil {
		return 0, err
	}
	s.ensureBallast()
	if txn.logged.values > 0 && s.logs.mayFillValueLog() {
		defer s.space.expectFile()()
	}
	before := s.syncFailure.Load()
	if err := txn.Commit(); err != nil {
		// A log file could not be made or synced, and its state is unknown.
		s.markBroken(errors.New(oneLine(err.Error())))
		return 0, s.brokenErr()
	}
	s.noteDeleted(txn.dead, txn.deleted)
	if failure := s.syncFailure.Load(); failure != before {
		return 0, *failure
	}
	return n, nil
}

// bytesToKeepFree returns the disk space that must remain free after a transaction.
func (s *store) bytesToKeepFree(txn *transaction) int64 {
	switch {
	case !txn.puts:
		return 0
	case s.logger.Load() == nil:
		// No driver is attached to enforce the reserve, so leave room to rewrite a value
		// log file.
		return s.space.valueLogFileBytes
	default:
		return deleteReserveBytes
	}
}
