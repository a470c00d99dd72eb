// Fanout publishes orders to a topic. Three queues subscribe to it, and each gets
// its own copy of the orders that its selector matches.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
)

var subscriptions = []queue.Subscription{
	{Topic: "orders", Queue: "billing"},
	{Topic: "orders", Queue: "review", Selector: "total > 100"},
	{Topic: "orders", Queue: "customs", Selector: "country NOT IN ('DE', 'FR')"},
}

func order(name, total, country string) queue.Outgoing {
	// Selectors see the headers, never the body.
	return queue.Outgoing{Body: []byte(name), Headers: map[string]string{"total": total, "country": country}}
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c := queue.New(memory.New())
	defer c.Close()
	for _, s := range subscriptions {
		if _, err := c.Subscribe(ctx, s); err != nil {
			return err
		}
	}

	err := c.Publish(ctx, "orders", order("book", "12.50", "DE"), order("bicycle", "640", "FR"), order("tea", "9", "JP"))
	if err != nil {
		return err
	}

	// Each subscriber is an ordinary queue, which another service would consume.
	for _, s := range subscriptions {
		err := c.Queue(s.Queue).Consume(ctx, func(_ context.Context, m queue.Message) error {
			fmt.Printf("%s got %s\n", s.Queue, m.Body)
			return nil
		}, queue.ConsumeOptions{UntilEmpty: true})
		if err != nil {
			return err
		}
	}
	return nil
}
