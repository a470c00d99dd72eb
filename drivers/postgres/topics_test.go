package postgres_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
)

func TestAPublishSkipsAQueueThatWasMadeAgainMeanwhile(t *testing.T) {
	for name, inTx := range map[string]bool{"alone": false, "in a transaction": true} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			other := newFixture(t, f.url)
			for _, name := range []string{"kept", "remade"} {
				_, err := other.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: name})
				f.check(err)
			}
			// Select runs between finding the subscriptions and storing the messages.
			remake := sync.OnceFunc(func() {
				f.check(other.client.Drop(f.ctx, "remade"))
				other.create("remade")
			})
			req := driver.PublishRequest{
				Topic:    "news",
				Messages: []driver.Outgoing{{Body: []byte("x")}},
				Select:   func(string) []int { remake(); return []int{0} },
			}
			tx := f.begin(pgx.RepeatableRead)
			if inTx {
				req.Tx = postgres.Tx(tx)
			}
			result, err := f.driver.Publish(f.ctx, req)
			f.check(err)
			f.check(tx.Commit(f.ctx))
			if !slices.Equal(result.Queues, []string{"kept"}) {
				t.Errorf("published to %v", result.Queues)
			}
			f.wantRead(f.client.Queue("kept"), 2, "x")
			f.wantRead(f.client.Queue("remade"), 1)
		})
	}
}
