package contender

import (
	"context"
	"errors"

	"github.com/ipfs/go-datastore"
	"github.com/ipfs/go-dsqueue"

	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/drivers/datastore/badger"
)

// DSQueue is go-dsqueue on oneq's Badger adapter. It writes its input only once
// 16,384 messages have gathered, and deletes a message before it hands it over.
var DSQueue = Contender{Name: "go-dsqueue", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	dir, err := Badger.scratch(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	q := &dsQueue{dir: dir}
	cleanup.Add(q.Shut)
	return q, q.Reopen(ctx)
}}

type dsQueue struct {
	dir   string
	store datastore.Batching
	queue *dsqueue.DSQueue
}

func (q *dsQueue) Reopen(context.Context) error {
	store, err := badger.NewStore(q.dir)
	if err != nil {
		return err
	}
	q.store, q.queue = store, dsqueue.New(store, queueName, dsqueue.WithDedupCacheSize(0), dsqueue.WithCloseTimeout(0))
	return nil
}

func (q *dsQueue) Shut() error {
	if q.queue == nil {
		return nil
	}
	defer func() { q.queue = nil }()
	return errors.Join(q.queue.Close(), q.store.Close())
}

func (q *dsQueue) Send(_ context.Context, bodies [][]byte) error {
	return oneByOne(bodies, q.queue.Put)
}

// Take uses GetN, which go-dsqueue documents as its most efficient way.
func (q *dsQueue) Take(_ context.Context, limit int, got func([]byte)) (int, error) {
	bodies, err := q.queue.GetN(limit)
	for _, body := range bodies {
		got(body)
	}
	return len(bodies), err
}
