package queue

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/batch"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/wait"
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
	// needed. Empty means [DeadLetterName].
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
	// ended, before their own contexts are cancelled. Zero waits for ever.
	StopTimeout time.Duration
	// Abort, once closed, stops the consumer and cancels its handlers at once.
	Abort <-chan struct{}
	// Logger gets failures, lost leases and outages. Nil means slog.Default.
	Logger *slog.Logger
	// Middleware wraps the handler, the first outermost.
	Middleware []Middleware
}

// checked returns the options with their defaults filled in.
func (o ConsumeOptions) checked() (_ ConsumeOptions, err error) {
	if o.Concurrency < 0 || o.MaxAttempts < 0 {
		return o, fmt.Errorf("%w: concurrency %d or max attempts %d is negative", ErrInvalid, o.Concurrency, o.MaxAttempts)
	}
	o.Concurrency = cmp.Or(o.Concurrency, 1)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	check := func(what string, d time.Duration) time.Duration {
		d, bad := checkDuration(what, d)
		err = cmp.Or(err, bad)
		return d
	}
	o.Visibility = check("visibility", cmp.Or(o.Visibility, defaultVisibility))
	o.StopTimeout = check("stop timeout", o.StopTimeout)
	o.MaxBackoff = check("max backoff", cmp.Or(o.MaxBackoff, max(10*time.Minute, o.MinBackoff)))
	o.MinBackoff = check("min backoff", cmp.Or(o.MinBackoff, min(time.Second, o.MaxBackoff)))
	if err == nil && o.MinBackoff > o.MaxBackoff {
		err = fmt.Errorf("%w: min backoff %v is above max backoff %v", ErrInvalid, o.MinBackoff, o.MaxBackoff)
	}
	return o, err
}

// Consume runs a handler on the queue's messages until the context ends. It
// fetches only what it can start, renews leases while handlers run, retries
// failures, and logs and outlasts an outage of the store.
//
// Stopping has two stages. When the context ends, Consume fetches no more and
// lets the running handlers finish: their contexts stay live. After StopTimeout,
// or on Abort, it cancels them and releases their messages with no attempt
// counted. It returns once all have returned: with nil, unless the queue is gone,
// the client was closed or a handler called [Halt].
func (q *Queue) Consume(ctx context.Context, handler Handler, opts ConsumeOptions) error {
	c, err := callOutsideTx(context.WithoutCancel(ctx), q, "consume", func() (*consumer, error) {
		return q.newConsumer(handler, opts)
	})
	if err != nil {
		return err
	}
	return c.run(ctx)
}

// errAborted is the cause with which the second stage of stopping cancels handlers.
var errAborted = fmt.Errorf("the consumer is stopping: %w", context.Canceled)

// A call that the store fails is tried again after a pause between these.
const minOutagePause, maxOutagePause = 100 * time.Millisecond, 5 * time.Second

type consumer struct {
	ConsumeOptions
	queue, dead *Queue
	handler     Handler

	// slots has one entry for each message that is being fetched, handled or settled.
	slots chan struct{}
	// handled has one for each message that gave up its slot while it is deleted,
	// so that the next Read and that commit overlap. It is one smaller than slots:
	// a lone handler's crash then never brings back the message before.
	handled chan struct{}
	running sync.WaitGroup
	// handling ends in the second stage of stopping, and settling a little later.
	handling, settling context.Context
	// halt begins the first stage, for a reason that Consume returns.
	halt func(error)
}

func (q *Queue) newConsumer(handler Handler, opts ConsumeOptions) (*consumer, error) {
	opts, err := opts.checked()
	if err != nil {
		return nil, err
	}
	dead, err := q.deadLetters(opts.DeadLetter)
	if err != nil {
		return nil, err
	}
	for _, wrap := range slices.Backward(opts.Middleware) {
		if wrap != nil && handler != nil {
			handler = wrap(handler)
		}
	}
	if handler == nil {
		return nil, fmt.Errorf("%w: the handler is nil", ErrInvalid)
	}
	opts.Logger = opts.Logger.With("queue", q.name)
	return &consumer{
		ConsumeOptions: opts, queue: q, dead: dead, handler: handler,
		slots: make(chan struct{}, opts.Concurrency), handled: make(chan struct{}, opts.Concurrency-1),
	}, nil
}

func (c *consumer) run(ctx context.Context) (reason error) {
	fetching, stop := context.WithCancel(ctx)
	var once sync.Once
	c.halt = func(err error) {
		once.Do(func() { reason = err })
		stop()
	}
	var abort context.CancelCauseFunc
	c.handling, abort = context.WithCancelCause(context.WithoutCancel(ctx))
	var release context.CancelFunc
	c.settling, release = outlasting(c.handling, batch.Grace)
	defer release()

	var supervisor sync.WaitGroup
	supervisor.Go(func() {
		c.awaitSecondStage(fetching)
		stop()
		abort(errAborted)
	})
	if err := c.fetch(fetching); err != nil {
		c.halt(err)
	}
	stop()
	c.running.Wait()
	abort(errAborted)
	supervisor.Wait()
	return reason
}

func (c *consumer) awaitSecondStage(fetching context.Context) {
	firstStage := fetching.Done()
	var timeout <-chan time.Time
	for {
		select {
		case <-firstStage:
			if firstStage = nil; c.StopTimeout > 0 {
				timeout = time.After(c.StopTimeout)
			}
			continue
		case <-c.queue.closing:
			if fetching.Err() == nil {
				c.halt(fmt.Errorf("queue %q: consume: %w", c.queue.name, ErrClosed))
			}
		case <-timeout:
		case <-c.Abort:
		case <-c.handling.Done():
		}
		return
	}
}

// fetch starts a handler for each message until the context ends.
func (c *consumer) fetch(ctx context.Context) error {
	failures := 0
	for free := c.takeSlots(ctx); free > 0; free = c.takeSlots(ctx) {
		empty, err := c.fill(ctx, free)
		switch {
		case empty || ctx.Err() != nil:
			return nil //nolint:nilerr // The error is the stop that the caller asked for.
		case lasting(err):
			return err
		case err != nil:
			failures++
			pause := backoff.After(failures, minOutagePause, maxOutagePause)
			c.Logger.ErrorContext(ctx, "cannot read from the store", "error", err, "retry_in", pause)
			_ = wait.For(ctx, pause)
		case failures > 0:
			failures = 0
			c.Logger.InfoContext(ctx, "reading from the store again")
		}
	}
	return nil
}

// takeSlots waits for a free slot, and takes every other that is free.
func (c *consumer) takeSlots(ctx context.Context) (n int) {
	select {
	case c.slots <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	c.queue.crew.Yield()
	for n = 1; n < limits.BatchLen && len(c.slots) < cap(c.slots); n++ {
		c.slots <- struct{}{}
	}
	return n
}

// fill reads for free slots and gives back those that it leaves unused. It
// reports whether an UntilEmpty consumer is done.
func (c *consumer) fill(ctx context.Context, free int) (empty bool, _ error) {
	patience := time.Minute
	if c.UntilEmpty {
		patience = pollInterval
	}
	// The deadline gets the consumer past a connection that has gone silent.
	ctx, cancel := context.WithTimeout(ctx, patience+time.Minute)
	defer cancel()
	msgs, err := c.queue.Read(ctx, ReadOptions{Visibility: c.Visibility, Max: free, Wait: patience})
	c.queue.crew.Expect(len(msgs))
	for _, m := range msgs {
		c.running.Go(func() {
			c.queue.crew.Started()
			c.deliver(&m)
		})
	}
	for range free - len(msgs) {
		<-c.slots
	}
	if err != nil || !c.UntilEmpty || len(msgs) > 0 || len(c.slots) > 0 {
		return false, err
	}
	m, err := c.queue.Metrics(ctx)
	return err == nil && m.Length == 0, err
}
