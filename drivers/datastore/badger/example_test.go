package badger_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/datastore/badger"
)

// Each client finds what the last one left.
func Example() {
	dir, err := os.MkdirTemp("", "queues")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	for range 2 {
		if err := sendOne(context.Background(), "badger:"+dir); err != nil {
			log.Panic(err)
		}
	}
	// Output:
	// sent message 1
	// sent message 2
}

func sendOne(ctx context.Context, url string) error {
	c, err := queue.Open(ctx, url)
	if err != nil {
		return err
	}
	defer c.Close()
	q, err := c.Create(ctx, "emails")
	if err != nil {
		return err
	}
	id, err := q.Send(ctx, queue.Outgoing{Body: []byte("hello")})
	if err == nil {
		fmt.Println("sent message", id)
	}
	return err
}
