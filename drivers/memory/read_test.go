package memory_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
)

// The conformance package's own tests run the whole suite on this driver.

func TestManyDelayedMessagesComeInTheOrderThatTheyWereDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := queue.New(memory.New())
		defer c.Close()
		q, err := c.Create(t.Context(), "jobs")
		if err != nil {
			t.Fatal(err)
		}
		const n = 10_000
		turns := rand.New(rand.NewPCG(1, 2)).Perm(n)
		out := make([]queue.Outgoing, n)
		for i, turn := range turns {
			out[i].Delay = time.Duration(turn+1) * time.Second
		}
		if _, err := q.SendBatch(t.Context(), out); err != nil {
			t.Fatal(err)
		}
		time.Sleep(n * time.Second)
		msgs, err := q.Read(t.Context(), queue.ReadOptions{Max: n})
		if err != nil || len(msgs) != n {
			t.Fatalf("got %d messages and %v", len(msgs), err)
		}
		for i, m := range msgs {
			if turn := turns[m.ID-1]; turn != i {
				t.Fatalf("message %d came in place %d, want %d", m.ID, i, turn)
			}
		}
	})
}
