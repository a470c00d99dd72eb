package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine/batch"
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
}

// checked returns the options with their defaults filled in.
func (o ConsumeOptions) checked() (_ ConsumeOptions, err error) {
	if o.Concurrency < 0 || o.MaxAttempts < 0 {
		return o, fmt.Errorf("%w: concurrency %d or max attempts %d is negative", ErrInvalid, o.Concurrency, o.MaxAttempts)
	}
	o.Concurrency = cmp.Or(o.Concurrency, 1)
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
// the client was closed or a handler called [Halt]. If StopTimeout is set and a
// handler still runs five seconds after it was cancelled, Consume releases its
// message, leaves it running and returns a [context.DeadlineExceeded].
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

const (
	// readTimeout bounds one Read. It gets a consumer past a silent connection on a
	// driver that cannot detect one, and brings a long wait for a lock into the log.
	readTimeout = time.Minute
	// An UntilEmpty consumer that has found only hidden messages looks again after emptyCheckInterval.
	emptyCheckInterval = time.Second
	// maxUnsettled is how many messages more than Concurrency may be waiting for another try to settle.
	maxUnsettled = 100
)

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
	// unsettled has one for each message that gave up its slot because it could not be settled.
	unsettled chan struct{}
	running   sync.WaitGroup
	// active holds the deliveries whose handlers are running.
	active deliverySet
	// onlyHidden says that the last check for an empty queue found a message.
	onlyHidden bool
	// peekAfter is one less than the ID of that message.
	peekAfter int64
	// readFailures counts the Reads that have failed since one succeeded.
	readFailures int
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
	opts.Logger = cmp.Or(opts.Logger, q.logger()).With("queue", q.name)
	return &consumer{
		ConsumeOptions: opts, queue: q, dead: dead, handler: handler,
		slots: make(chan struct{}, opts.Concurrency), handled: make(chan struct{}, opts.Concurrency-1),
		unsettled: make(chan struct{}, min(opts.Concurrency, limits.BatchLen)+maxUnsettled),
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
func (c *consumer) checkDeadLetters(ctx context.Context) {
	err := c.dead.checkUsable(ctx)
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrClosed) {
		return
	}
	level := slog.LevelError
	if c.MaxAttempts == 0 && c.DeadLetter == "" {
		level = slog.LevelWarn // Only a handler's Permanent would need the queue.
	}
	c.Logger.Log(ctx, level, "cannot use the dead-letter queue; failed messages stay in their queue until it can",
		"dead_letter", c.dead.name, "error", err)
}

// dealWithStuckHandlers logs the handlers that ignore their cancellation. With a
// StopTimeout it also releases their messages, so that Consume can return.
func (c *consumer) dealWithStuckHandlers() error {
	if c.StopTimeout == 0 {
		for _, d := range c.active.list() {
			c.Logger.WarnContext(c.handling, "handler ignores its cancelled context; waiting for it, as there is no stop timeout", "id", d.msg.ID)
		}
		return nil
	}
	stuck := 0
	for _, d := range c.active.list() {
		if c.active.remove(d) {
			stuck++
			go d.abandon()
		}
	}
	if stuck == 0 {
		return nil
	}
	return fmt.Errorf("queue %q: consume: handlers still running %v after they were cancelled: %d: %w",
		c.queue.name, batch.Grace, stuck, context.DeadlineExceeded)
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
	for free := c.takeSlots(ctx); free > 0; free = c.takeSlots(ctx) {
		empty, err := c.fill(ctx, free)
		switch {
		case empty || ctx.Err() != nil:
			return nil //nolint:nilerr // The error is the stop that the caller asked for.
		case lasting(err):
			return err
		case err != nil:
			c.readFailures++
			pause := backoff.After(c.readFailures, minOutagePause, maxOutagePause)
			c.Logger.ErrorContext(ctx, "cannot read from the store", "error", err, "retry_in", pause)
			_ = wait.For(ctx, pause)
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
	msgs, asked, err := c.read(ctx, free)
	c.queue.crew.Expect(len(msgs))
	c.running.Add(len(msgs))
	for i := range msgs {
		go c.deliver(&msgs[i], asked)
	}
	for range free - len(msgs) {
		<-c.slots
	}
	if c.onlyHidden = false; err != nil || !c.UntilEmpty || len(msgs) > 0 || len(c.slots) > 0 {
		return false, err
	}
	found, err := c.hasMessage(ctx)
	c.onlyHidden = found && len(c.handled)+len(c.unsettled) == 0
	return err == nil && !found, err
}

// hasMessage peeks, as Metrics would count the whole backlog. It starts at the message
// that it found last time, since a store may be slow to find a queue's lowest ID.
func (c *consumer) hasMessage(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for {
		res, err := c.queue.peek(ctx, PeekOptions{After: c.peekAfter, Max: 1})
		switch {
		case len(res.Messages) > 0:
			c.peekAfter = res.Messages[0].ID - 1
			return true, nil
		case err != nil || c.peekAfter == 0:
			return false, err
		}
		c.peekAfter = 0
	}
}

// read waits for messages. Their leases began no earlier than the time that it returns.
func (c *consumer) read(ctx context.Context, most int) (msgs []Message, asked time.Time, err error) {
	limit := limits.Duration
	switch {
	case c.onlyHidden:
		limit = emptyCheckInterval
	case c.UntilEmpty:
		limit = pollInterval
	}
	msgs, err = call(ctx, c.queue, "read", func() ([]Message, error) {
		return c.queue.await(ctx, limit, func() (readResult, error) {
			ctx, cancel := context.WithTimeout(ctx, readTimeout)
			defer cancel()
			asked = time.Now()
			res, err := c.queue.read(ctx, ReadOptions{Visibility: c.Visibility, Max: most})
			if err == nil && c.readFailures > 0 {
				c.readFailures = 0
				c.Logger.InfoContext(ctx, "reading from the store again")
			}
			return res, err
		})
	})
	return msgs, asked, err
}
