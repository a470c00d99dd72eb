package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
)

// errMisbehaved is returned to the core when the driver panics or returns an invalid result.
var errMisbehaved = errors.New("conformance: the driver misbehaved")

// checkedDriver wraps the driver under test. The core calls a driver on its own
// goroutines, where a panic or a malformed result would crash the whole test binary.
// checkedDriver turns either into the failure of one rule.
type checkedDriver struct {
	driver.Driver
	t      *ruleRun
	closed atomic.Bool
}

// callLog tracks the driver calls in progress, so that a failure can name the method that hangs.
type callLog struct {
	mu      sync.Mutex
	running map[*loggedCall]struct{}
}

type loggedCall struct {
	method string
	start  time.Time
}

func (l *callLog) enter(method string) (leave func()) {
	c := &loggedCall{method, time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		l.running = map[*loggedCall]struct{}{}
	}
	l.running[c] = struct{}{}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running, c)
	}
}

func (l *callLog) oldest() (method string, age time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.running {
		if since := time.Since(c.start); since > age {
			method, age = c.method, since
		}
	}
	return method, age
}

func callChecked[Result any](t *ruleRun, method string, fn func() (Result, error)) (res Result, err error) {
	defer t.calls.enter(method)()
	defer func() {
		if p := recover(); p != nil {
			t.errorf("the driver panicked in %s: %v\n%s", method, p, debug.Stack())
			err = errMisbehaved
		}
	}()
	return fn()
}

func forward[Request, Result any](ctx context.Context, g *checkedDriver, method string,
	fn func(context.Context, Request) (Result, error), req Request,
) (Result, error) {
	return callChecked(g.t, method, func() (Result, error) { return fn(ctx, req) })
}

func (t *ruleRun) invalidResult(format string, args ...any) error {
	t.errorf("the driver returned nonsense: %s", fmt.Sprintf(format, args...))
	return errMisbehaved
}

func (g *checkedDriver) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	res, err := forward(ctx, g, "Send", g.Driver.Send, req)
	if swapFailed := req.Swap != nil && !res.Swapped; err == nil && !swapFailed && len(res.IDs) != len(req.Messages) {
		err = g.t.invalidResult("Send gave %d IDs for %d messages", len(res.IDs), len(req.Messages))
	}
	return res, err
}

func (g *checkedDriver) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	res, err := forward(ctx, g, "Read", g.Driver.Read, req)
	switch {
	case err != nil:
	case res.More && len(res.Messages) == 0:
		err = g.t.invalidResult("Read set More and gave no message")
	default:
		err = g.checkMessages("Read", res.Messages, req.Max)
	}
	return res, err
}

func (g *checkedDriver) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	res, err := forward(ctx, g, "Peek", g.Driver.Peek, req)
	if err != nil {
		return res, err
	}
	last := req.After
	for _, m := range res.Messages {
		if m.ID <= last {
			return res, g.t.invalidResult("Peek gave ID %d after ID %d", m.ID, last)
		}
		last = m.ID
	}
	return res, g.checkMessages("Peek", res.Messages, req.Max)
}

func (g *checkedDriver) checkMessages(method string, msgs []driver.Message, limit int) error {
	if len(msgs) > limit {
		return g.t.invalidResult("%s gave %d messages when Max was %d", method, len(msgs), limit)
	}
	for _, m := range msgs {
		if m.ID <= 0 || m.ReadCount < 0 || m.Priority < driver.Lowest || m.Priority > driver.Critical {
			return g.t.invalidResult("%s gave a message with ID %d, read count %d and priority %v", method, m.ID, m.ReadCount, m.Priority)
		}
	}
	return nil
}

func settle[Request any](ctx context.Context, g *checkedDriver, method string,
	fn func(context.Context, Request) (driver.SettleResult, error), req Request, leases []driver.Lease,
) (driver.SettleResult, error) {
	res, err := forward(ctx, g, method, fn, req)
	if err == nil && len(res.Held) != len(leases) {
		err = g.t.invalidResult("%s gave %d outcomes for %d leases", method, len(res.Held), len(leases))
	}
	return res, err
}

func (g *checkedDriver) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return settle(ctx, g, "Unread", g.Driver.Unread, req, req.Leases)
}

func (g *checkedDriver) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return settle(ctx, g, "Delete", g.Driver.Delete, req, req.Leases)
}

func (g *checkedDriver) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return settle(ctx, g, "Archive", g.Driver.Archive, req, req.Leases)
}

func (g *checkedDriver) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return settle(ctx, g, "SetVisibility", g.Driver.SetVisibility, req, req.Leases)
}

func (g *checkedDriver) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	return settle(ctx, g, "Move", g.Driver.Move, req, req.Leases)
}

func (g *checkedDriver) Watch(ctx context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	res, err := forward(ctx, g, "Watch", g.Driver.Watch, req)
	if err != nil {
		return res, err
	}
	stop := res.Stop
	if stop == nil {
		return res, g.t.invalidResult("Watch gave no Stop function")
	}
	res.Stop = func() { g.callWithoutResult("the Stop of a Watch", stop) }
	return res, nil
}

// callWithoutResult is callChecked for a function that returns nothing. It drops the
// error, because callChecked has already failed the rule if fn panicked.
func (g *checkedDriver) callWithoutResult(method string, fn func()) {
	_, _ = callChecked(g.t, method, func() (struct{}, error) {
		fn()
		return struct{}{}, nil
	})
}

func (g *checkedDriver) Features() (f driver.Features) {
	g.callWithoutResult("Features", func() { f = g.Driver.Features() })
	return f
}

func (g *checkedDriver) Close() (err error) {
	if !g.closed.Swap(true) {
		g.callWithoutResult("Close", func() { err = g.Driver.Close() })
	}
	return err
}

func (g *checkedDriver) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return forward(ctx, g, "Create", g.Driver.Create, req)
}

func (g *checkedDriver) List(ctx context.Context, req driver.ListRequest) (driver.ListResult, error) {
	return forward(ctx, g, "List", g.Driver.List, req)
}

func (g *checkedDriver) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return forward(ctx, g, "Drop", g.Driver.Drop, req)
}

func (g *checkedDriver) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	return forward(ctx, g, "Purge", g.Driver.Purge, req)
}

func (g *checkedDriver) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	return forward(ctx, g, "PruneArchive", g.Driver.PruneArchive, req)
}

func (g *checkedDriver) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	return forward(ctx, g, "Metrics", g.Driver.Metrics, req)
}

func (g *checkedDriver) Flush(ctx context.Context, req driver.FlushRequest) (driver.FlushResult, error) {
	return forward(ctx, g, "Flush", g.Driver.Flush, req)
}

func (g *checkedDriver) CheckHealth(ctx context.Context, req driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	return forward(ctx, g, "CheckHealth", g.Driver.CheckHealth, req)
}

func (g *checkedDriver) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	return forward(ctx, g, "Subscribe", g.Driver.Subscribe, req)
}

func (g *checkedDriver) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	return forward(ctx, g, "Unsubscribe", g.Driver.Unsubscribe, req)
}

func (g *checkedDriver) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	return forward(ctx, g, "Subscriptions", g.Driver.Subscriptions, req)
}

func (g *checkedDriver) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	return forward(ctx, g, "Publish", g.Driver.Publish, req)
}

func (g *checkedDriver) Migrate(ctx context.Context, req driver.MigrateRequest) (driver.MigrateResult, error) {
	return forward(ctx, g, "Migrate", g.Driver.Migrate, req)
}
