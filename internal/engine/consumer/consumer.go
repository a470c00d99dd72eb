// Package consumer is the loop behind Queue.Consume. It fetches messages (fetch.go), runs
// a handler on each (delivery.go), renews its lease meanwhile (lease.go), settles it
// (settle.go), and stops in two stages (stop.go).
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/engine/deadletter"
	"github.com/oneq-go/queue/internal/limits"
)

// After a failure of the store, a call is retried after a pause between these two.
const minOutagePause, maxOutagePause = 100 * time.Millisecond, 5 * time.Second

// maxUnsettled is how many messages more than Concurrency may be waiting for another try to settle.
const maxUnsettled = 100

// Handler processes one message. The body and headers are its own copies.
type Handler func(context.Context, driver.Message) error

// Consumer is one call of Consume.
type Consumer struct {
	Options
	queue, dead *engine.Queue
	handler     Handler

	// The three channels are semaphores. Each delivery holds one entry in one of them.
	//
	// slots has an entry for each message that is being fetched, handled or settled.
	slots chan struct{}
	// handled has an entry for each message that released its slot while it is being
	// deleted, so that the next Read overlaps that commit. It has room for one less than
	// slots. With Concurrency 1, a crash therefore redelivers only the message at hand.
	handled chan struct{}
	// unsettled has an entry for each message that released its slot because it could not be settled.
	unsettled chan struct{}

	// running counts the deliveries, and active holds those whose handlers are running.
	running sync.WaitGroup
	active  deliverySet

	// handling is the handlers' context, which ends in the second stage of stopping.
	// settling ends a grace period later.
	handling, settling context.Context
	// halt begins the first stage of stopping, with the error that Run is to return.
	halt func(error)

	// The rest belongs to the goroutine that fetches.
	//
	// onlyHidden says that the last check for an empty queue found a message.
	onlyHidden bool
	// peekAfter is one less than the ID of that message.
	peekAfter int64
	// readFailures counts the Reads that have failed since one succeeded.
	readFailures int
}

// New validates the options and returns a Consumer, which can run once.
func New(q *engine.Queue, handler Handler, opts Options) (*Consumer, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	dead, err := deadletter.QueueOf(q, opts.DeadLetter)
	if err != nil {
		return nil, err
	}
	if handler == nil {
		return nil, fmt.Errorf("%w: the handler is nil", driver.ErrInvalid)
	}
	opts.Logger = cmp.Or(opts.Logger, q.Logger()).With("queue", q.Name)
	return &Consumer{
		Options: opts, queue: q, dead: dead, handler: handler,
		slots: make(chan struct{}, opts.Concurrency), handled: make(chan struct{}, opts.Concurrency-1),
		unsettled: make(chan struct{}, min(opts.Concurrency, limits.BatchLen)+maxUnsettled),
	}, nil
}

// Run consumes until the context ends or the consumer halts, and then waits for its handlers.
func (c *Consumer) Run(ctx context.Context) (reason error) {
	fetching, stop := context.WithCancel(ctx)
	var once sync.Once
	c.halt = func(err error) {
		once.Do(func() { reason = err })
		stop()
	}
	var abort context.CancelCauseFunc
	c.handling, abort = context.WithCancelCause(context.WithoutCancel(ctx))
	var release context.CancelFunc
	c.settling, release = engine.WithGrace(c.handling)
	defer release()

	var supervisor sync.WaitGroup
	var abandoned error
	finished := make(chan struct{})
	supervisor.Go(func() {
		c.awaitSecondStage(fetching)
		stop()
		abort(errAborted)
		select {
		case <-finished:
		case <-time.After(batch.Grace):
			abandoned = c.dealWithStuckHandlers()
		}
	})
	supervisor.Go(func() { c.checkDeadLetters(fetching) })
	// Reads do the upkeep too, but there is no Read while every handler is busy.
	supervisor.Go(func() { c.queue.KeepUp(fetching) })
	if err := c.fetch(fetching); err != nil {
		c.halt(err)
	}
	stop()
	c.running.Wait()
	close(finished)
	abort(errAborted)
	supervisor.Wait()
	if abandoned != nil {
		return errors.Join(reason, abandoned)
	}
	return reason
}

// checkDeadLetters warns before the first dead letter that it would have nowhere to go.
func (c *Consumer) checkDeadLetters(ctx context.Context) {
	err := c.dead.CheckUsable(ctx)
	if err == nil || ctx.Err() != nil || errors.Is(err, engine.ErrClosed) {
		return
	}
	level := slog.LevelError
	if c.MaxAttempts == 0 && c.DeadLetter == "" {
		level = slog.LevelWarn // Only a handler's Permanent would need the queue.
	}
	c.Logger.Log(ctx, level, "cannot use the dead-letter queue; failed messages stay in their queue until it can",
		"dead_letter", c.dead.Name, "error", err)
}
