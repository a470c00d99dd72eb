package conformance

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var errorRules = []rule{{
	name:      "errors/ended_context_is_honoured",
	statement: "A call whose context has ended gives the context's error and changes nothing.",
	run: func(t *ruleRun) {
		q, other, unmade := t.populatedQueue(), t.queue(), t.name()
		q.send("spare")
		lease := q.driverRead(1)[0].Lease
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		q.unchangedBy("a call with an ended context", func() {
			calls := append(queueCalls(ctx, t.d, q.Name(), lease),
				called("Create")(t.d.Create(ctx, driver.CreateRequest{Queue: unmade})),
				called("List")(t.d.List(ctx, driver.ListRequest{})))
			if t.d.Features().Move {
				calls = append(calls, called("Move")(t.d.Move(ctx, driver.MoveRequest{Queue: q.Name(), Leases: []driver.Lease{lease}, To: other.Name(), Messages: driverMessages("moved")})))
			}
			if t.d.Features().Topics {
				topic := uniqueName()
				t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()})
				calls = append(calls,
					called("Subscribe")(t.d.Subscribe(ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: topic, Queue: other.Name()}})),
					called("Subscriptions")(t.d.Subscriptions(ctx, driver.SubscriptionsRequest{Topic: topic})),
					called("Publish")(t.d.Publish(ctx, publishToAll(topic, "published"))),
					called("Unsubscribe")(t.d.Unsubscribe(ctx, driver.UnsubscribeRequest{Topic: topic, Queue: q.Name()})))
			}
			for _, c := range calls {
				t.is(c.err, context.Canceled, c.method+" with an ended context")
			}
		})
	},
}, {
	name:      "errors/waiting_read_ends_with_its_context",
	statement: "A waiting Read returns its context's error when that ends.",
	run: func(t *ruleRun) {
		q := t.queue()
		ctx, cancel := context.WithTimeout(t.ctx, t.stretch(shortWait/4))
		defer cancel()
		t.await("a waiting Read to end with its context", t.spawn(func() {
			_, err := q.Read(ctx, queue.ReadOptions{Wait: forever})
			t.is(err, context.DeadlineExceeded, "a waiting Read")
		}))
	},
}, {
	name:      "errors/interrupted_calls_strand_nothing",
	statement: "After calls that were cut off part way the next call works, and each message is ready or holds a lease that ends.",
	run: func(t *ruleRun) {
		const n = 30
		q := t.queue()
		q.send(numbered("m", n)...)
		t.interrupt(func(ctx context.Context) {
			// The Read may succeed or fail. The rule checks only the state that it leaves behind.
			_, _ = t.d.Read(ctx, driver.ReadRequest{Queue: q.Name(), Max: 3, Visibility: t.stretch(shortWait / 4)})
			got := q.metrics().Length
			t.check(got == n, "%d of %d messages are left after an interrupted Read", got, n)
		})
		var got int
		t.eventually("every message to be visible after interrupted Reads", func() bool {
			got += len(q.read(n, forever))
			return got >= n
		})
		t.check(got == n, "%d messages were read of %d sent", got, n)
	},
}, {
	name:      "errors/fault_fails_one_call",
	statement: "A passing fault of the store fails that call only, and the store's own error stays reachable.",
	run: func(t *ruleRun) {
		var failing atomic.Bool
		q := t.queue().via(t.interceptedClient(interceptor{read: func(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
			if failing.Load() {
				return driver.ReadResult{}, storeFault{}
			}
			return t.d.Read(ctx, req)
		}}))
		q.send("m")
		failing.Store(true)
		_, err := q.Read(t.ctx, queue.ReadOptions{})
		t.check(errors.As(err, new(storeFault)), "a Read that met a fault gave the error %v, which hides the store's", err)
		failing.Store(false)
		t.expectReadCount(q.expectReads("m")[0], 1)
	},
}, {
	name:      "errors/absent_abilities_are_unsupported",
	statement: "A driver's features never change, and a call that needs one which it lacks gives errors.ErrUnsupported.",
	run: func(t *ruleRun) {
		features, q := t.d.Features(), t.queue()
		_, err := t.c.Subscriptions(t.ctx, uniqueName())
		if features.Topics {
			t.ok(err, "Subscriptions")
		} else {
			t.is(err, errors.ErrUnsupported, "Subscriptions without Features.Topics")
		}
		if !features.Tx {
			_, err = q.With(unknownTx{}).Send(t.ctx, queue.Outgoing{})
			t.is(err, errors.ErrUnsupported, "Send in a transaction without Features.Tx")
		}
		q.expectQueued()
		t.check(t.d.Features() == features, "Features changed from %+v to %+v", features, t.d.Features())
	},
}, {
	name:      "errors/ping_tells_of_the_store",
	statement: "Ping succeeds on a healthy store and changes nothing. After Close it gives ErrClosed.",
	run: func(t *ruleRun) {
		t.populatedQueue().unchangedBy("Ping", func() { t.ok(t.c.Ping(t.ctx), "Ping") })
		c := t.peer()
		t.ok(c.Close(), "Close")
		t.is(c.Ping(t.ctx), queue.ErrClosed, "Ping after Close")
	},
}}

// storeFault simulates an error whose type belongs to the store's client library.
type storeFault struct{}

func (storeFault) Error() string { return "a fault staged by the conformance suite" }

type call struct {
	method string
	err    error
}

// called keeps only the error of a call, whatever the type of its result.
func called(method string) func(any, error) call {
	return func(_ any, err error) call { return call{method, err} }
}

// queueCalls calls every required driver method that needs an existing queue, and
// returns their errors.
func queueCalls(ctx context.Context, d driver.Driver, name string, lease driver.Lease) []call {
	req := driver.SettleRequest{Queue: name, Leases: []driver.Lease{lease}}
	return []call{
		called("Send")(d.Send(ctx, driver.SendRequest{Queue: name, Messages: driverMessages("stray")})),
		called("Read")(d.Read(ctx, driver.ReadRequest{Queue: name, Max: 1, Visibility: forever})),
		called("SetVisibility")(d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: name, Leases: req.Leases})),
		called("Unread")(d.Unread(ctx, req)),
		called("Delete")(d.Delete(ctx, req)),
		called("Archive")(d.Archive(ctx, req)),
		called("Peek")(d.Peek(ctx, driver.PeekRequest{Queue: name, Max: 1})),
		called("Peek of the archive")(d.Peek(ctx, driver.PeekRequest{Queue: name, Archived: true, Max: 1})),
		called("Metrics")(d.Metrics(ctx, driver.MetricsRequest{Queue: name})),
		called("Purge")(d.Purge(ctx, driver.PurgeRequest{Queue: name})),
		called("PruneArchive")(d.PruneArchive(ctx, driver.PruneArchiveRequest{Queue: name})),
		called("Drop")(d.Drop(ctx, driver.DropRequest{Queue: name})),
	}
}

func isRefusal(err error) bool {
	return errors.Is(err, queue.ErrInvalid) || errors.Is(err, queue.ErrTooLarge)
}
