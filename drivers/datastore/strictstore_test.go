package datastore_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
)

var errStore = errors.New("the store failed")

// strictStore does only what go-datastore promises. A batch is applied a key at
// a time in any order, a write is durable only after a Sync that covers it, and
// queries come in any order.
type strictStore struct {
	mu               sync.Mutex
	current, durable map[string][]byte
	unsynced         []strictWrite
	// deleted has the last value of every key that was ever deleted.
	deleted map[string][]byte
	// before and after are called around each step, and may fail or block it.
	before, after hook
}

// hook is given "put", "delete", "sync", "get" or "query".
type hook func(ctx context.Context, op, key string) error

// strictWrite is a deletion if value is nil.
type strictWrite struct {
	key   string
	value []byte
}

func (w strictWrite) applyTo(values map[string][]byte) {
	if w.value == nil {
		delete(values, w.key)
	} else {
		values[w.key] = w.value
	}
}

func newStrictStore() *strictStore {
	return &strictStore{current: map[string][]byte{}, durable: map[string][]byte{}, deleted: map[string][]byte{}}
}

// crash returns a copy of the store as it would be after a power cut. survive
// decides for each unsynced write whether it reached the disk.
func (s *strictStore) crash(survive func() bool) *strictStore {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := maps.Clone(s.durable)
	for _, w := range s.unsynced {
		if survive() {
			w.applyTo(values)
		}
	}
	return &strictStore{current: values, durable: maps.Clone(values), deleted: maps.Clone(s.deleted)}
}

func none() bool { return false }

func (s *strictStore) setHooks(before, after hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before, s.after = before, after
}

// keys returns the keys that contain part, sorted, and the size of their values.
func (s *strictStore) keys(part string) (keys []string, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range s.current {
		if strings.Contains(key, part) {
			keys, bytes = append(keys, key), bytes+len(value)
		}
	}
	slices.Sort(keys)
	return keys, bytes
}

func (s *strictStore) step(ctx context.Context, op, key string, do func()) error {
	s.mu.Lock()
	before, after := s.before, s.after
	s.mu.Unlock()
	if before != nil {
		if err := before(ctx, op, key); err != nil {
			return err
		}
	}
	s.mu.Lock()
	do()
	s.mu.Unlock()
	if after != nil {
		return after(ctx, op, key)
	}
	return nil
}

func (s *strictStore) write(ctx context.Context, w strictWrite) error {
	op := "put"
	if w.value == nil {
		op = "delete"
	}
	return s.step(ctx, op, w.key, func() {
		if old := s.current[w.key]; old != nil && w.value == nil {
			s.deleted[w.key] = old
		}
		w.applyTo(s.current)
		s.unsynced = append(s.unsynced, w)
	})
}

func (s *strictStore) Put(ctx context.Context, key ds.Key, value []byte) error {
	return s.write(ctx, strictWrite{key.String(), append([]byte{}, value...)})
}

func (s *strictStore) Delete(ctx context.Context, key ds.Key) error {
	return s.write(ctx, strictWrite{key: key.String()})
}

func below(key, prefix string) bool {
	return strings.HasPrefix(key, strings.TrimSuffix(prefix, "/")+"/")
}

func (s *strictStore) Sync(ctx context.Context, prefix ds.Key) error {
	return s.step(ctx, "sync", prefix.String(), func() {
		s.unsynced = slices.DeleteFunc(s.unsynced, func(w strictWrite) bool {
			covered := w.key == prefix.String() || below(w.key, prefix.String())
			if covered {
				w.applyTo(s.durable)
			}
			return covered
		})
	})
}

func (s *strictStore) Get(ctx context.Context, key ds.Key) (value []byte, err error) {
	if err := s.step(ctx, "get", key.String(), func() { value = slices.Clone(s.current[key.String()]) }); err != nil {
		return nil, err
	}
	if value == nil {
		return nil, ds.ErrNotFound
	}
	return value, nil
}

func (s *strictStore) Has(ctx context.Context, key ds.Key) (bool, error) {
	return ds.GetBackedHas(ctx, s, key)
}

func (s *strictStore) GetSize(ctx context.Context, key ds.Key) (int, error) {
	return ds.GetBackedSize(ctx, s, key)
}

func (s *strictStore) Query(ctx context.Context, q query.Query) (query.Results, error) {
	var entries []query.Entry
	err := s.step(ctx, "query", q.Prefix, func() {
		for key, value := range s.current {
			if e := (query.Entry{Key: key, Size: -1}); below(key, q.Prefix) {
				if !q.KeysOnly {
					e.Value = slices.Clone(value)
				}
				entries = append(entries, e)
			}
		}
	})
	return query.ResultsWithEntries(q, entries), err
}

func (s *strictStore) Close() error { return errors.New("the store is not the driver's to close") }

func (s *strictStore) Batch(context.Context) (ds.Batch, error) {
	return &strictBatch{store: s}, nil
}

type strictBatch struct {
	store  *strictStore
	writes []strictWrite
}

func (b *strictBatch) Put(_ context.Context, key ds.Key, value []byte) error {
	b.writes = append(b.writes, strictWrite{key.String(), append([]byte{}, value...)})
	return nil
}

func (b *strictBatch) Delete(_ context.Context, key ds.Key) error {
	b.writes = append(b.writes, strictWrite{key: key.String()})
	return nil
}

func (b *strictBatch) Commit(ctx context.Context) error {
	rand.New(rand.NewPCG(1, uint64(len(b.writes)))).Shuffle(len(b.writes), func(i, j int) {
		b.writes[i], b.writes[j] = b.writes[j], b.writes[i]
	})
	for _, w := range b.writes {
		if err := b.store.write(ctx, w); err != nil {
			return err
		}
	}
	return nil
}
