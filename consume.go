package queue

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/consumer"
)

// ConsumeOptions shape a consumer. The zero value handles one message at a time,
// deletes it on success and retries failures for ever.
type ConsumeOptions struct {
	// Concurrency is the most handlers that run at once. Zero means one.
	Concurrency int
	// Visibility is the lease, which is renewed while a handler runs. It is how
	// soon the messages of a dead consumer come back. Zero means 30 seconds.
	Visibility time.Duration
	// MaxAttempts is how many deliveries a message gets before it moves to dead
	// letters. One that ends in a crash counts. Zero means no limit.
	MaxAttempts int
	// DeadLetter names the dead-letter queue, which is created when first
	// needed. Empty means [DeadLetterName]. Consume logs at its start if it could
	// not use or create that queue.
	DeadLetter string
	// Archive archives each handled message in place of deleting it.
	Archive bool
	// MinBackoff is the pause after a message's first failure, and it doubles,
	// with jitter, up to MaxBackoff. Zero means a second and ten minutes.
	MinBackoff time.Duration
	MaxBackoff time.Duration
	// UntilEmpty stops the consumer once the queue has no message, hidden or not.
	UntilEmpty bool
	// StopTimeout is how long running handlers get to finish once the context has
	// ended, before their own contexts are cancelled. Five seconds after a
	// cancellation, Consume stops waiting for them. Zero waits for ever.
	StopTimeout time.Duration
	// Abort, once closed, stops the consumer and cancels its handlers at once.
	Abort <-chan struct{}
	// Logger gets failures, lost leases and outages. Nil means the driver's
	// logger, which is slog.Default unless the driver's options name another.
	Logger *slog.Logger
	// Middleware wraps the handler, the first outermost.
	Middleware []Middleware
	// Timeout ends the handler's context this long after each attempt starts. The error that
	// the handler then returns is a failure like any other. Zero means no limit.
	Timeout time.Duration
}

// Consume runs a handler on the queue's messages until the context ends. It
// fetches only what it can start, renews leases while handlers run, retries
// failures, and logs and outlasts an outage of the store.
//
// Stopping has two stages. When the context ends, Consume fetches no more and
// lets the running handlers finish: their contexts stay live. After StopTimeout,
// or on Abort, it cancels them and releases their messages with no attempt
// counted. It returns once all have returned: with nil, unless the queue is gone,
// the client was closed or a handler called [Halt]. If StopTimeout is set and a
// handler still runs five seconds after it was cancelled, Consume releases its
// message, leaves it running and returns a [context.DeadlineExceeded].
func (q *Queue) Consume(ctx context.Context, handler Handler, opts ConsumeOptions) error {
	c, err := engine.CallOutsideTx(context.WithoutCancel(ctx), &q.engine, "consume", func() (*consumer.Consumer, error) {
		return consumer.New(&q.engine, q.onDriverTypes(handler, opts.Middleware), consumer.Options{
			Concurrency: opts.Concurrency, Visibility: opts.Visibility,
			MaxAttempts: opts.MaxAttempts, DeadLetter: opts.DeadLetter, Archive: opts.Archive,
			MinBackoff: opts.MinBackoff, MaxBackoff: opts.MaxBackoff,
			Timeout: opts.Timeout, UntilEmpty: opts.UntilEmpty, StopTimeout: opts.StopTimeout, Abort: opts.Abort, Logger: opts.Logger,
			StaleError: func(l driver.Lease) error { return &StaleError{Receipts: []Receipt{q.receiptOf(l)}} },
		})
	})
	if err != nil {
		return err
	}
	return c.Run(ctx)
}

// onDriverTypes wraps a handler in its middleware, and adapts it to the consumer. It
// returns nil if there is no handler.
func (q *Queue) onDriverTypes(handler Handler, middleware []Middleware) consumer.Handler {
	for _, wrap := range slices.Backward(middleware) {
		if wrap != nil && handler != nil {
			handler = wrap(handler)
		}
	}
	if handler == nil {
		return nil
	}
	return func(ctx context.Context, m driver.Message) error {
		return handler(ctx, q.leased(&m, q.engine.KnownTTL()))
	}
}
