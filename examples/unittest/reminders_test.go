package unittest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
)

func TestAFailingReminderIsTriedAfterAnHourAndTwiceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Open the client inside the bubble, so that it lives on the bubble's clock.
		c := queue.New(memory.New())
		defer c.Close()
		q, err := c.Create(t.Context(), "reminders")
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		if err := Schedule(t.Context(), q, "ada"); err != nil {
			t.Fatal(err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
		defer cancel()
		var tries []time.Duration
		err = Serve(ctx, q, func(Reminder) error {
			tries = append(tries, time.Since(start).Truncate(time.Minute))
			return errors.New("mailbox full")
		})
		if err != nil {
			t.Fatal(err)
		}

		if want := []time.Duration{60 * time.Minute, 70 * time.Minute, 80 * time.Minute}; !slices.Equal(tries, want) {
			t.Errorf("tried after %v, want %v", tries, want)
		}
		dead, err := c.Queue(queue.DeadLetterName("reminders")).Peek(t.Context(), queue.PeekOptions{})
		if err != nil || len(dead) != 1 || string(dead[0].Body) != `{"user":"ada"}` || dead[0].Failure.Error != "mailbox full" {
			t.Errorf("the dead letters are %+v, %v", dead, err)
		}
	})
}
