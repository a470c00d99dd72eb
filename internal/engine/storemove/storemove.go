// Package storemove takes the messages and subscriptions of queues from one store to another.
package storemove

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/deadletter"
)

// Result is the MoveResult of package queue.
type Result struct {
	Queue      string
	Moved      int64
	InFlight   int64
	Subscribed bool
}

// Move moves the named queues, or all if there are no names. progress may be nil.
func Move(ctx context.Context, from, to engine.Session, names []string, progress func(Result)) ([]Result, error) {
	plans, err := planAll(ctx, from, to, names)
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, p := range plans {
		res, err := moveQueue(ctx, from, to, p, progress)
		if results = append(results, res); err != nil {
			return results, err
		}
	}
	return results, nil
}

func moveQueue(ctx context.Context, from, to engine.Session, p plan, progress func(Result)) (Result, error) {
	res := Result{Queue: p.Name}
	if p.create {
		if err := to.Create(ctx, driver.CreateRequest{Queue: p.Name, Unlogged: p.Unlogged, Partitioned: p.Partitioned}); err != nil {
			return res, fmt.Errorf("destination: %w", err)
		}
	}
	if p.subscription != nil {
		if err := to.Subscribe(ctx, driver.SubscribeRequest{Subscription: *p.subscription}); err != nil {
			return res, fmt.Errorf("destination: %w", err)
		}
		res.Subscribed = true
	}
	// Use Peek and not Read. It reaches delayed messages too, and an interrupted move
	// leaves no message hidden, out of order or with a higher read count.
	source, destination := from.Queue(p.Name), to.Queue(p.Name)
	for page, err := range source.Pages(ctx) {
		if err != nil {
			return res, err
		}
		var b engine.MoveBatch
		for _, m := range page {
			if !m.InFlight() {
				out := deadletter.ToOutgoing(&m.Message, deadletter.FailureIn(m.Headers))
				out.Delay = m.HiddenFor
				b.Add(m.Lease, out)
			}
		}
		moved, err := source.Move(ctx, &destination, &b)
		if err != nil {
			return res, err
		}
		res.Moved += moved
		res.InFlight += int64(len(page)) - moved
		if progress != nil {
			progress(res)
		}
	}
	return res, nil
}
