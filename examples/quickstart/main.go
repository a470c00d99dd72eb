// Quickstart takes two messages through a queue's whole life. It runs on Badger
// in a temporary directory, or on the store that $ONEQ_URL names.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/all"
)

func main() {
	if err := run(context.Background(), os.Getenv("ONEQ_URL")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) (err error) {
	dir, err := os.MkdirTemp("", "quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	c, err := queue.Open(ctx, cmp.Or(url, "badger:"+dir))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()

	// Use a unique name, so that the queues of an existing store are not touched.
	q, err := c.Create(ctx, fmt.Sprint("quickstart_", time.Now().UnixNano()))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Drop(ctx, q.Name())) }()
	return tour(ctx, q)
}

func tour(ctx context.Context, q queue.Interface) error {
	for _, out := range []queue.Outgoing{
		{Body: []byte("welcome, Ada")},
		{Body: []byte("how was your first day?"), Delay: 24 * time.Hour},
	} {
		if _, err := q.Send(ctx, out); err != nil {
			return err
		}
		fmt.Printf("sent %q with a delay of %v\n", out.Body, out.Delay)
	}

	first, err := readOne(ctx, q, time.Second)
	if err != nil {
		return err
	}
	fmt.Println("doing nothing with it, as a worker that crashed would, until its lease lapses")
	second, err := readOne(ctx, q, time.Minute)
	if err != nil {
		return err
	}

	if err := q.Delete(ctx, first.Receipt); errors.Is(err, queue.ErrStaleReceipt) {
		fmt.Println("the first receipt is stale now, and changes nothing")
	} else if err != nil {
		return err
	}
	if err := q.Archive(ctx, second.Receipt); err != nil {
		return err
	}
	fmt.Println("archived it with the second")

	m, err := q.Metrics(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("metrics: length %d (visible %d, delayed %d, in flight %d), total %d\n", m.Length, m.Visible, m.Delayed, m.InFlight, m.Total)
	return nil
}

func readOne(ctx context.Context, q queue.Interface, visibility time.Duration) (queue.Message, error) {
	messages, err := q.Read(ctx, queue.ReadOptions{Visibility: visibility, Wait: time.Minute})
	if err != nil {
		return queue.Message{}, err
	}
	if len(messages) == 0 {
		return queue.Message{}, errors.New("no message came")
	}
	m := messages[0]
	fmt.Printf("read %q, read count %d, hidden for %v\n", m.Body, m.ReadCount, visibility)
	return m, nil
}
