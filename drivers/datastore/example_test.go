package datastore_test

import (
	"context"
	"fmt"
	"log"

	ds "github.com/ipfs/go-datastore"
	dssync "github.com/ipfs/go-datastore/sync"
	dsqueue "github.com/ipfs/go-dsqueue"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/datastore"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// Buffered mode, under a prefix of a store that the program also uses for other things.
func Example() {
	ctx := context.Background()
	store := dssync.MutexWrap(ds.NewMapDatastore())
	d, err := datastore.New(ctx, store, datastore.Options{Prefix: "/app/queues", Buffered: true, DedupCacheSize: 2048})
	check(err)
	c := queue.New(d)
	defer c.Close()

	q, err := c.Create(ctx, "provide")
	check(err)
	for _, body := range []string{"a", "b", "a"} {
		id, err := q.Send(ctx, queue.Outgoing{Body: []byte(body)})
		check(err)
		fmt.Println(body, id)
	}
	// From here on a crash cannot lose them.
	check(c.Flush(ctx))
	// Output:
	// a 1
	// b 2
	// a 1
}

func ExampleImportDSQueue() {
	ctx := context.Background()
	store := dssync.MutexWrap(ds.NewMapDatastore())
	old := dsqueue.New(store, "provide")
	check(old.Put([]byte("left by go-dsqueue")))
	check(old.Close())

	d, err := datastore.New(ctx, store, datastore.Options{})
	check(err)
	c := queue.New(d)
	defer c.Close()
	n, err := datastore.ImportDSQueue(ctx, d, "provide", store, "provide")
	check(err)

	msgs, err := c.Queue("provide").Read(ctx, queue.ReadOptions{})
	check(err)
	fmt.Printf("%d item: %s\n", n, msgs[0].Body)
	// Output: 1 item: left by go-dsqueue
}
