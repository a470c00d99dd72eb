// Worker runs a pool of handlers over typed jobs: one succeeds, one succeeds on
// its second attempt, and two end in dead letters.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
)

type email struct {
	To string `json:"to"`
}

// deliver stands in for a call to a mail server.
func deliver(_ context.Context, e email, m queue.Message) error {
	switch {
	case e.To == "nobody":
		return queue.Permanent(errors.New("that is no address"))
	case e.To == "ada@down.example":
		return errors.New("connection refused")
	case e.To == "ada@busy.example" && m.ReadCount == 1:
		return queue.RetryAfter(200*time.Millisecond, errors.New("greylisted"))
	}
	fmt.Printf("delivered to %s on attempt %d\n", e.To, m.ReadCount)
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	// Ctrl-C ends the context, and Consume then lets the running handlers finish.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c := queue.New(memory.New())
	defer c.Close()
	emails, err := c.Create(ctx, "emails")
	if err != nil {
		return err
	}
	for _, to := range []string{"ada@example.com", "ada@busy.example", "ada@down.example", "nobody"} {
		if _, err := queue.SendJSON(ctx, emails, email{To: to}, queue.Outgoing{}); err != nil {
			return err
		}
	}

	err = emails.Consume(ctx, queue.HandleJSON(deliver), queue.ConsumeOptions{
		Concurrency: 4,
		MaxAttempts: 3,
		MinBackoff:  50 * time.Millisecond,
		StopTimeout: 10 * time.Second,
		UntilEmpty:  true, // A service leaves this out, and runs until it is stopped.
	})
	if err != nil {
		return err
	}

	dead, err := c.Queue(queue.DeadLetterName(emails.Name())).Peek(ctx, queue.PeekOptions{})
	for _, m := range dead {
		fmt.Printf("gave up on %s at attempt %d: %s\n", m.Body, m.Failure.Attempts, m.Failure.Error)
	}
	return err
}
