package badger

import (
	"context"
	"errors"
	"fmt"

	badgerdb "github.com/dgraph-io/badger/v4"
	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore"
)

func (s *store) Get(ctx context.Context, key ds.Key) (value []byte, err error) {
	err = s.view(ctx, key, func(item *badgerdb.Item) error {
		value, err = valueCopy(item)
		return err
	})
	return value, err
}

func (s *store) Has(ctx context.Context, key ds.Key) (bool, error) {
	err := s.view(ctx, key, func(*badgerdb.Item) error { return nil })
	if errors.Is(err, ds.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (s *store) GetSize(ctx context.Context, key ds.Key) (size int, err error) {
	size = -1
	err = s.view(ctx, key, func(item *badgerdb.Item) error {
		size, err = valueSize(item)
		return err
	})
	return size, err
}

// view calls f with the item of a key. A concurrent rewrite of a value log file may move
// the value after the key was found, which looks like corruption. In that case view waits
// for the rewrite to end and retries once.
func (s *store) view(ctx context.Context, key ds.Key, f func(*badgerdb.Item) error) error {
	return s.withDB(ctx, func() error {
		if err := s.find(key, f); !errors.Is(err, datastore.ErrCorrupt) {
			return err
		}
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		return s.find(key, f)
	})
}

func (s *store) find(key ds.Key, f func(*badgerdb.Item) error) error {
	s.mmapMu.RLock()
	defer s.mmapMu.RUnlock()
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	item, err := txn.Get(key.Bytes())
	if errors.Is(err, badgerdb.ErrKeyNotFound) {
		return ds.ErrNotFound
	} else if err != nil {
		return err
	}
	return f(item)
}

// readValue wraps Item.Value, which returns an empty value and no error if it cannot read
// the value log. readValue returns [datastore.ErrCorrupt] in that case.
func readValue(item *badgerdb.Item, f func([]byte)) error {
	return item.Value(func(value []byte) error {
		if len(value) == 0 && item.ValueSize() > 0 {
			return fmt.Errorf("%w: Badger's value log has lost the value of %.60q", datastore.ErrCorrupt, item.Key())
		}
		f(value)
		return nil
	})
}

func valueCopy(item *badgerdb.Item) (value []byte, err error) {
	err = readValue(item, func(v []byte) { value = append([]byte{}, v...) })
	return value, err
}

// valueSize returns the exact size of a value. Item.ValueSize is only an estimate for
// values in the value log.
func valueSize(item *badgerdb.Item) (size int, err error) {
	size = -1
	err = readValue(item, func(v []byte) { size = len(v) })
	return size, err
}
