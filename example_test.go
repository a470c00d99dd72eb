package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
)

// The examples stop at the first error, to keep to their point.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// emails returns a new queue that holds these bodies.
func emails(bodies ...string) (context.Context, *queue.Client, *queue.Queue) {
	ctx, c := context.Background(), queue.New(memory.New())
	q := must(c.Create(ctx, "emails"))
	for _, body := range bodies {
		must(q.Send(ctx, queue.Outgoing{Body: []byte(body)}))
	}
	return ctx, c, q
}

func Example() {
	ctx := context.Background()
	c, err := queue.Open(ctx, "memory:")
	check(err)
	defer c.Close()
	q, err := c.Create(ctx, "emails")
	check(err)

	_, err = q.Send(ctx, queue.Outgoing{Body: []byte("welcome")})
	check(err)
	msgs, err := q.Read(ctx, queue.ReadOptions{Wait: 20 * time.Second})
	check(err)
	for _, m := range msgs {
		fmt.Println(string(m.Body))
		check(q.Delete(ctx, m.Receipt))
	}
	// Output: welcome
}

func ExampleQueue_Send() {
	ctx, c, q := emails("newsletter")
	defer c.Close()

	must(q.Send(ctx, queue.Outgoing{Body: []byte("reminder"), Delay: time.Hour}))
	must(q.Send(ctx, queue.Outgoing{Body: []byte("password reset"), Priority: queue.High}))
	for _, m := range must(q.Read(ctx, queue.ReadOptions{Max: 10})) {
		fmt.Println(m.ID, string(m.Body))
	}
	// Output:
	// 3 password reset
	// 1 newsletter
}

func ExampleQueue_SendBatch() {
	ctx, c, q := emails()
	defer c.Close()

	fmt.Println(must(q.SendBatch(ctx, []queue.Outgoing{{Body: []byte("a")}, {Body: []byte("b")}})))
	// Output: [1 2]
}

func ExampleQueue_Read() {
	ctx, c, q := emails("welcome")
	defer c.Close()

	// Nothing settles the message, so it comes back when its lease lapses.
	for range 2 {
		m := must(q.Read(ctx, queue.ReadOptions{Visibility: 10 * time.Millisecond, Wait: time.Minute}))[0]
		fmt.Println(string(m.Body), m.ReadCount)
	}
	// Output:
	// welcome 1
	// welcome 2
}

func ExampleQueue_Delete() {
	ctx, c, q := emails("welcome")
	defer c.Close()

	m := must(q.Read(ctx, queue.ReadOptions{}))[0]
	fmt.Println(q.Delete(ctx, m.Receipt))
	fmt.Println(errors.Is(q.Delete(ctx, m.Receipt), queue.ErrStaleReceipt))
	// Output:
	// <nil>
	// true
}

func ExampleQueue_Archive() {
	ctx, c, q := emails("welcome")
	defer c.Close()

	check(q.Archive(ctx, must(q.Read(ctx, queue.ReadOptions{}))[0].Receipt))
	fmt.Println(string(must(q.Peek(ctx, queue.PeekOptions{Archived: true}))[0].Body))
	fmt.Println(must(q.PruneArchive(ctx, 0)), "pruned")
	// Output:
	// welcome
	// 1 pruned
}

func ExampleQueue_SetVisibility() {
	ctx, c, q := emails("welcome")
	defer c.Close()

	m := must(q.Read(ctx, queue.ReadOptions{Visibility: time.Hour}))[0]
	check(q.SetVisibility(ctx, 0, m.Receipt))
	fmt.Println(len(must(q.Read(ctx, queue.ReadOptions{}))), "released")
	// Output: 1 released
}

func ExampleQueue_Peek() {
	ctx, c, q := emails("a", "b", "c")
	defer c.Close()

	for opts := (queue.PeekOptions{Max: 2}); ; {
		page := must(q.Peek(ctx, opts))
		if len(page) == 0 {
			break
		}
		opts.After = page[len(page)-1].ID
		fmt.Println(len(page), "up to ID", opts.After)
	}
	// Output:
	// 2 up to ID 2
	// 1 up to ID 3
}

func ExampleQueue_Purge() {
	ctx, c, q := emails("a", "b")
	defer c.Close()

	fmt.Println(must(q.Purge(ctx)))
	// Output: 2
}

func ExampleQueue_Metrics() {
	ctx, c, q := emails("a", "b", "c")
	defer c.Close()

	must(q.Read(ctx, queue.ReadOptions{}))
	m := must(q.Metrics(ctx))
	fmt.Println(m.Length, "in all,", m.Visible, "visible,", m.InFlight, "in flight")
	// Output: 3 in all, 2 visible, 1 in flight
}

func ExampleClient_List() {
	ctx, c, _ := emails()
	defer c.Close()

	must(c.Create(ctx, "reports"))
	check(c.Drop(ctx, "emails"))
	for _, info := range must(c.List(ctx)) {
		fmt.Println(info.Name)
	}
	// Output: reports
}

func ExampleParseReceipt() {
	ctx, c, q := emails("welcome")
	defer c.Close()

	text := must(q.Read(ctx, queue.ReadOptions{}))[0].Receipt.String()
	// In another process:
	fmt.Println(q.Delete(ctx, must(queue.ParseReceipt(text))))
	// Output: <nil>
}

func ExampleQueue_Consume() {
	ctx, c, q := emails("ada@example.com", "nobody")
	defer c.Close()

	handler := func(_ context.Context, m queue.Message) error {
		if string(m.Body) == "nobody" {
			return queue.Permanent(errors.New("not an address"))
		}
		fmt.Println("sent to", string(m.Body))
		return nil
	}
	check(q.Consume(ctx, handler, queue.ConsumeOptions{MaxAttempts: 5, UntilEmpty: true, Logger: slog.New(slog.DiscardHandler)}))

	fmt.Println(must(c.Queue("emails_dead").Peek(ctx, queue.PeekOptions{}))[0].Failure.Error)
	fmt.Println(must(q.Redrive(ctx, queue.RedriveOptions{})), "redriven")
	// Output:
	// sent to ada@example.com
	// not an address
	// 1 redriven
}

func ExampleHandleJSON() {
	type email struct{ To string }
	ctx, c, q := emails()
	defer c.Close()

	must(queue.SendJSON(ctx, q, email{To: "ada@example.com"}, queue.Outgoing{}))
	check(q.Consume(ctx, queue.HandleJSON(func(_ context.Context, e email, _ queue.Message) error {
		fmt.Println(e.To)
		return nil
	}), queue.ConsumeOptions{UntilEmpty: true}))
	// Output: ada@example.com
}

func ExampleClient_Publish() {
	ctx, c, _ := emails()
	defer c.Close()

	billing := must(c.Subscribe(ctx, queue.Subscription{Topic: "orders", Queue: "billing", Selector: "total > 100"}))
	check(c.Publish(ctx, "orders",
		queue.Outgoing{Body: []byte("tea"), Headers: map[string]string{"total": "4"}},
		queue.Outgoing{Body: []byte("kettle"), Headers: map[string]string{"total": "120"}}))
	for _, m := range must(billing.Read(ctx, queue.ReadOptions{Max: 10})) {
		fmt.Println(string(m.Body))
	}
	// Output: kettle
}

func ExampleClient_Move() {
	ctx, from, _ := emails("a", "b")
	defer from.Close()
	to := must(queue.Open(ctx, "memory:"))
	defer to.Close()

	for _, r := range must(from.Move(ctx, to, queue.MoveOptions{})) {
		fmt.Println(r.Queue, r.Moved)
	}
	// Output: emails 2
}
