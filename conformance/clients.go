package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// uniqueName returns a portable name that nothing else in the store has.
func uniqueName() string { return "c" + strings.ToLower(rand.Text()[:12]) }

// dropAtEnd registers the named queue to be dropped when the rule ends, and returns the name.
func (t *ruleRun) dropAtEnd(name string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.names = append(t.names, name)
	return name
}

// name returns the name of a queue that does not exist yet.
func (t *ruleRun) name() string { return t.dropAtEnd(uniqueName()) }

// atEnd registers fn to run when the rule ends, before its clients are closed.
func (t *ruleRun) atEnd(fn func(context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, fn)
}

func (t *ruleRun) open(ctx context.Context, s Store) (*checkedDriver, error) {
	g := &checkedDriver{t: t}
	var err error
	g.Driver, err = callChecked(t, "Open", func() (driver.Driver, error) { return s.Open(ctx) })
	if err == nil && g.Driver == nil {
		err = t.invalidResult("Open returned neither a driver nor an error")
	}
	return g, err
}

// connect opens a driver and returns a client on it. It cancels Open's context at
// once, to catch a driver that keeps using that context.
func (t *ruleRun) connect(s Store) (*queue.Client, *checkedDriver) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	g, err := t.open(ctx, s)
	t.ok(err, "Open")
	return t.client(g), g
}

// client returns a client on d, which is closed when the rule ends.
func (t *ruleRun) client(d driver.Driver) *queue.Client {
	c := queue.New(d)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clients = append(t.clients, c)
	return c
}

// unclosableDriver ignores Close, so that several clients can share one driver.
type unclosableDriver struct{ driver.Driver }

func (unclosableDriver) Close() error { return nil }

// peerDriver returns a driver that stands in for another process. It is a second
// driver if the store is Shared, and otherwise the rule's own driver.
func (t *ruleRun) peerDriver() driver.Driver {
	if !t.store.Shared {
		return unclosableDriver{t.d}
	}
	_, g := t.connect(t.store)
	return unclosableDriver{g}
}

// peer returns a second client, whose calls are never batched with the calls of the rule's client.
func (t *ruleRun) peer() *queue.Client { return t.client(t.peerDriver()) }

// closeClients closes the clients in reverse order, because a later client may use the
// driver of an earlier one.
func (t *ruleRun) closeClients() {
	t.mu.Lock()
	clients := t.clients
	t.clients = nil
	t.mu.Unlock()
	for _, c := range slices.Backward(clients) {
		if err := c.Close(); err != nil && !errors.Is(err, queue.ErrClosed) {
			t.errorf("Close failed: %v", err)
		}
	}
}

// restart closes every client and opens the store again. The fixtures in keep are
// switched to the new client.
func (t *ruleRun) restart(keep ...*fixture) {
	t.closeClients()
	t.c, t.d = t.connect(t.store)
	for _, q := range keep {
		q.Queue = t.c.Queue(q.Name())
	}
}

// cleanUp drops the rule's queues and closes its clients, since other rules may share the store.
func (t *ruleRun) cleanUp() {
	defer t.closeClients()
	ctx, cancel := context.WithTimeout(context.Background(), ruleTimeoutFactor*t.limit())
	defer cancel()
	for _, fn := range slices.Backward(t.cleanups) {
		fn(ctx)
	}
	if len(t.names) == 0 {
		return
	}
	d := t.d
	if d == nil || d.closed.Load() {
		if !t.store.Shared {
			return
		}
		var err error
		d, err = t.open(ctx, t.store)
		t.ok(err, "Open, to tidy up,")
		t.client(d)
	}
	for _, name := range t.names {
		if _, err := d.Drop(ctx, driver.DropRequest{Queue: name}); !errors.Is(err, driver.ErrNoQueue) {
			t.ok(err, "Drop, to tidy up,")
		}
	}
}
