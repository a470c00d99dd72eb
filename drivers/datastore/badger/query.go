package badger

import (
	"context"
	"errors"
	"strings"
	"sync"

	badgerdb "github.com/dgraph-io/badger/v4"
	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"
)

// Query streams a snapshot in key order. Filters and other orders are left to
// go-datastore, which sorts in memory.
func (s *store) Query(ctx context.Context, q query.Query) (query.Results, error) {
	c := &cursor{store: s, query: q}
	err := s.withDB(ctx, func() error {
		// Keep out a rewrite of the value log until the iterator exists. From then on,
		// Badger keeps the files that the iterator needs.
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		if err := s.brokenErr(); err != nil {
			return err
		}
		c.txn = s.db.NewTransaction(false)
		prefix := strings.TrimSuffix(ds.NewKey(q.Prefix).String(), "/") + "/"
		c.iter = c.txn.NewIterator(badgerdb.IteratorOptions{Prefix: []byte(prefix)})
		s.queries.Store(c, nil)
		return nil
	})
	if err != nil {
		return nil, err
	}
	rest := q
	rest.Prefix = ""
	if len(q.Orders) > 0 {
		switch q.Orders[0].(type) {
		case query.OrderByKey, *query.OrderByKey:
			rest.Orders = nil
		}
	}
	return query.NaiveQueryApply(rest, query.ResultsFromIterator(q, query.Iterator{
		Next:  func() (query.Result, bool) { return c.next(ctx) },
		Close: c.close,
	})), nil
}

// cursor is an open query. Closing the store releases it.
type cursor struct {
	store *store
	query query.Query

	mu              sync.Mutex
	txn             *badgerdb.Txn
	iter            *badgerdb.Iterator
	started, failed bool
	// interrupted says that the database was closed before the query was.
	interrupted bool
}

func (c *cursor) next(ctx context.Context) (res query.Result, ok bool) {
	if c.failed {
		return res, false
	}
	res.Error = c.store.withDB(ctx, func() (err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.store.mmapMu.RLock()
		defer c.store.mmapMu.RUnlock()
		switch {
		case c.interrupted:
			return errors.New("the Badger database was opened again during the query")
		case c.iter == nil:
			return nil
		case c.started:
			c.iter.Next()
		default:
			c.started = true
			c.iter.Rewind()
		}
		if ok = c.iter.Valid(); !ok {
			return nil
		}
		item := c.iter.Item()
		res.Key, res.Size = string(item.Key()), -1
		switch {
		case !c.query.KeysOnly:
			res.Value, err = valueCopy(item)
			res.Size = len(res.Value)
		case c.query.ReturnsSizes:
			res.Size, err = valueSize(item)
		}
		return err
	})
	c.failed = res.Error != nil
	return res, ok || c.failed
}

func (c *cursor) close() error {
	c.store.mu.RLock()
	defer c.store.mu.RUnlock()
	c.release()
	return nil
}

// interruptQueries releases all open queries, whose next step then fails. The caller must
// hold mu exclusively.
func (s *store) interruptQueries() {
	for key := range s.queries.Range {
		c := key.(*cursor)
		c.release()
		c.interrupted = true
	}
}

func (c *cursor) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.iter != nil {
		c.iter.Close()
		c.txn.Discard()
		c.iter = nil
		c.store.queries.Delete(c)
	}
}
