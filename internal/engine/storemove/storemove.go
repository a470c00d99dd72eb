// Package storemove takes queues from one store to another: their messages, subscriptions,
// settings, keys and schedules.
package storemove

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// Result is the MoveResult of package queue.
type Result struct {
	Queue      string
	Moved      int64
	InFlight   int64
	Subscribed bool
	Configured bool
	Keys       int64
	Schedules  int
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
		if err := to.Create(ctx, driver.CreateRequest{Queue: p.Name, Unlogged: p.Unlogged, Partitioned: p.Partitioned, Shards: p.Shards}); err != nil {
			return res, fmt.Errorf("destination: %w", err)
		}
	}
	if p.subscription != nil {
		if err := to.Subscribe(ctx, driver.SubscribeRequest{Subscription: *p.subscription}); err != nil {
			return res, fmt.Errorf("destination: %w", err)
		}
		res.Subscribed = true
	}
	source, destination := from.Queue(p.Name), to.Queue(p.Name)
	m := queueMove{source: &source, destination: &destination, res: &res, progress: progress}
	// The settings go first, so that a paused queue is never delivered from. The keys go after the
	// messages, which take their own.
	for _, step := range []func(context.Context) error{m.copySettings, m.moveMessages, m.copyKeys, m.moveSchedules} {
		if err := step(ctx); err != nil {
			return res, err
		}
	}
	return res, nil
}

// queueMove is the move of one queue.
type queueMove struct {
	source, destination *engine.Queue
	res                 *Result
	progress            func(Result)
}
