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

// dropAtEnd has the named queue dropped when the trial ends.
func (t *ruleRun) dropAtEnd(name string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.names = append(t.names, name)
	return name
}

// name returns the name of a queue that does not exist yet.
func (t *ruleRun) name() string { return t.dropAtEnd(uniqueName()) }

// atEnd has fn called when the trial ends, while its clients are still open.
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

// connect opens a driver, with a context that ends as soon as it is open.
func (t *ruleRun) connect(s Store) (*queue.Client, *checkedDriver) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	g, err := t.open(ctx, s)
	t.ok(err, "Open")
	return t.client(g), g
}

// client returns a client that the trial closes.
func (t *ruleRun) client(d driver.Driver) *queue.Client {
	c := queue.New(d)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clients = append(t.clients, c)
	return c
}

// unclosableDriver is a driver that someone else closes.
type unclosableDriver struct{ driver.Driver }

func (unclosableDriver) Close() error { return nil }

// peerDriver returns the nearest thing to another process that the store
// allows: a driver of its own, or else the rule's driver again.
func (t *ruleRun) peerDriver() driver.Driver {
	if !t.store.Shared {
		return unclosableDriver{t.d}
	}
	_, g := t.connect(t.store)
	return unclosableDriver{g}
}

// peer returns a client whose calls are never batched with the rule's own.
func (t *ruleRun) peer() *queue.Client { return t.client(t.peerDriver()) }

// closeClients closes the latest first, as it may borrow an earlier one's driver.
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

// restart closes every client and opens the store again. The given fixtures
// pass to the new client.
func (t *ruleRun) restart(keep ...*fixture) {
	t.closeClients()
	t.c, t.d = t.connect(t.store)
	for _, q := range keep {
		q.Queue = t.c.Queue(q.Name())
	}
}

// cleanUp leaves the store as the trial found it, since other rules may share it.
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
