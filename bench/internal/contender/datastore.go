package contender

import (
	"context"
	"errors"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/badger"
	"github.com/oneq-go/queue/internal/testing/footprint"
)

// DatastoreCost is what the datastore driver costs beyond the store under it.
type DatastoreCost struct {
	Heap int64
	// Open is the time from opening the driver to its first answer. List is the time to
	// list the store's keys.
	Open, List time.Duration
}

// DatastoreCost closes a queue on Badger, measures the driver apart from its
// store, and opens the queue again.
func (q *OneqQueue) DatastoreCost(ctx context.Context) (cost DatastoreCost, err error) {
	if err := q.Shut(); err != nil {
		return cost, err
	}
	store, err := badger.NewStore(q.place)
	if err != nil {
		return cost, err
	}
	defer func() { err = errors.Join(err, store.Close(), q.Reopen(ctx)) }()

	// Time the open first, so that the listing, which is the baseline, gets the warmer cache.
	start := time.Now()
	d, err := datastore.New(ctx, store, datastore.Options{})
	if err != nil {
		return cost, err
	}
	client := queue.New(d)
	_, err = client.Queue(q.name).Metrics(ctx)
	cost.Open = time.Since(start)
	cost.Heap = footprint.Heap()
	if err := errors.Join(err, client.Close()); err != nil {
		return cost, err
	}
	cost.Heap -= footprint.Heap()

	start = time.Now()
	for _, err := range ds.QueryIter(ctx, store, query.Query{KeysOnly: true}) {
		if err != nil {
			return cost, err
		}
	}
	cost.List = time.Since(start)
	return cost, nil
}
