package conformance

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var consumeRules = []rule{{
	name:      "consuming/long_handler_runs_once",
	statement: "Consume renews the lease, so a 5 s handler under a 1 s lease runs once and nobody else gets its message.",
	run: func(t *ruleRun) {
		// If the machine or the store stalls for most of a lease, even a correct driver
		// loses the lease. In that case repeat the test with a longer lease.
		for lease := t.stretch(time.Second); ; lease *= 2 {
			lost, stall := t.handleSlowly(lease)
			if !lost {
				return
			}
			t.check(stall > lease/4, "a lease of %v was lost while its handler ran", lease)
		}
	},
}, {
	name:      "consuming/killed_consumer_loses_nothing",
	statement: "When a consumer's renewals stop, its message returns within the lease, and its handler is cancelled once it learns so.",
	run: func(t *ruleRun) {
		q, lease := t.queue(), t.stretch(2*shortWait)
		q.send("m")
		var cutOff atomic.Bool
		cutOff.Store(true)
		running, cancelled := make(chan struct{}), make(chan struct{})
		var started atomic.Bool
		victim := q.via(t.interceptedClient(interceptor{
			read: func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
				if started.Load() {
					return driver.ReadResult{}, nil
				}
				return t.d.Read(ctx, req)
			},
			setVisibility: func(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
				if cutOff.Load() {
					return driver.SettleResult{}, storeFault{}
				}
				return t.d.SetVisibility(ctx, req)
			},
		}))
		stop := victim.consume(queue.ConsumeOptions{Concurrency: 1, Visibility: lease}, func(ctx context.Context, _ queue.Message) error {
			if !started.Swap(true) {
				close(running)
				defer close(cancelled)
			}
			<-ctx.Done()
			return ctx.Err()
		})
		t.await("the handler to start", running)
		held := q.expectQueued("m")[0]
		t.expectBetween("VisibleAt less the lease", held.VisibleAt.Add(-lease), held.EnqueuedAt, q.now())
		again := q.awaitMessage()
		t.expectReadCount(again, held.ReadCount+1)
		cutOff.Store(false)
		t.await("the handler's context to end", cancelled)
		stop()
		q.expectNoneVisible()
		q.remove(again)
	},
}, {
	name:      "consuming/success_settles",
	statement: "Consume hands each message to one handler, then deletes it, or archives it if asked.",
	run: func(t *ruleRun) {
		for _, archive := range []bool{false, true} {
			q, want := t.queue(), numbered("m", 40)
			q.send(want...)
			var got deliverySet
			q.drain(queue.ConsumeOptions{Concurrency: 8, Archive: archive}, func(_ context.Context, m queue.Message) error {
				got.addFirstDelivery(t, m.Body, m.ReadCount)
				return nil
			})
			t.check(got.len() == len(want), "%d of %d messages were handled", got.len(), len(want))
			if !archive {
				want = nil
			}
			q.expectArchived(want...)
		}
	},
}, {
	name:      "consuming/failure_backs_off",
	statement: "A failed message is tried again after growing gaps, or no sooner than its handler asked.",
	run: func(t *ruleRun) {
		q, d := t.queue(), t.stretch(shortWait/2)
		q.send("m")
		results := []error{storeFault{}, queue.RetryAfter(5*d, storeFault{}), storeFault{}, nil}
		var starts []time.Time
		q.drain(queue.ConsumeOptions{Concurrency: 1, MinBackoff: d, MaxBackoff: 8 * d}, func(context.Context, queue.Message) error {
			starts = append(starts, time.Now())
			return results[min(len(starts), len(results))-1]
		})
		t.check(len(starts) == len(results), "the handler ran %d times, want %d", len(starts), len(results))
		// The backoff doubles with each attempt. Below MaxBackoff, jitter only makes it longer.
		for i, least := range []time.Duration{d, 5 * d, 4 * d} {
			gap := starts[i+1].Sub(starts[i])
			t.check(gap >= least-tick, "attempt %d came %v after the one before, want at least %v", i+2, gap, least)
		}
	},
}, {
	name:      "consuming/halt_costs_no_attempt",
	statement: "A handler that halts the consumer leaves its message visible, with the read count that it had.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		t.await("Consume to halt", t.spawn(func() {
			err := q.Consume(t.ctx, func(context.Context, queue.Message) error { return queue.Halt(storeFault{}) }, withTestDefaults(queue.ConsumeOptions{}))
			t.is(err, storeFault{}, "Consume")
		}))
		t.expectReadCount(q.awaitMessage(), 1)
	},
}}

// withTestDefaults discards the consumer's log. Unless opts sets them, it also chooses
// a short backoff and a lease that never expires during the rule.
func withTestDefaults(opts queue.ConsumeOptions) queue.ConsumeOptions {
	opts.Logger = slog.New(slog.DiscardHandler)
	if opts.Visibility == 0 {
		opts.Visibility = forever
	}
	if opts.MinBackoff == 0 {
		opts.MinBackoff, opts.MaxBackoff = tick, 2*tick
	}
	return opts
}

// consume starts a consumer, which runs until stop is called.
func (q *fixture) consume(opts queue.ConsumeOptions, h queue.Handler) (stop func()) {
	t := q.t
	t.dropAtEnd(queue.DeadLetterName(q.Name()))
	ctx, cancel := context.WithCancel(t.ctx)
	opts.Abort = t.ctx.Done()
	done := t.spawn(func() {
		if err := q.Consume(ctx, h, withTestDefaults(opts)); !errors.Is(err, context.Canceled) {
			t.ok(err, "Consume")
		}
	})
	return func() {
		cancel()
		t.await("Consume to stop", done)
	}
}

// drain consumes until the queue has no message left.
func (q *fixture) drain(opts queue.ConsumeOptions, h queue.Handler) {
	stop := q.consume(opts, h)
	q.t.eventually("the consumer to empty the queue", func() bool { return q.metrics().Length == 0 })
	stop()
}

// handleSlowly runs a handler for five times the lease, while another client tries to
// read the message. It reports whether the lease was lost, and the longest stall of
// the machine or store that it measured.
func (t *ruleRun) handleSlowly(lease time.Duration) (lost bool, stall time.Duration) {
	q := t.queue()
	otherReader := q.via(t.peer())
	q.send("m")
	var runs atomic.Int32
	var lapsed atomic.Bool
	handled := make(chan struct{})
	stop := q.consume(queue.ConsumeOptions{Concurrency: 2, Visibility: lease}, func(ctx context.Context, _ queue.Message) error {
		if runs.Add(1) == 1 {
			defer close(handled)
			select {
			case <-time.After(5 * lease):
			case <-ctx.Done():
				lapsed.Store(true)
			}
		}
		return nil
	})
	for last := time.Now(); !lost; last = time.Now() {
		t.sleep(2 * pollInterval)
		if runs.Load() > 0 {
			lost = len(otherReader.read(1, forever)) > 0 || runs.Load() > 1
		}
		over := closed(handled) && q.metrics().Length == 0
		_, pending := t.calls.oldest()
		stall = max(stall, pending, time.Since(last))
		if over {
			break
		}
	}
	stop()
	return lost || lapsed.Load() || runs.Load() > 1, stall
}
