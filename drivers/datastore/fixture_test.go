package datastore_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ds "github.com/ipfs/go-datastore"
	"go.uber.org/goleak"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

func TestMain(m *testing.M) {
	// LevelDB leaves this goroutine for a second after Close.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/syndtr/goleveldb/leveldb.(*DB).mpoolDrain"))
}

func inBothModes(t *testing.T, test func(*testing.T, datastore.Options)) {
	t.Run("synced", func(t *testing.T) { test(t, datastore.Options{}) })
	t.Run("buffered", func(t *testing.T) { test(t, datastore.Options{Buffered: true}) })
}

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// fixture is an open driver whose calls must succeed. Its helpers act on the queue "q".
type fixture struct {
	driver.Driver
	t    *testing.T
	ctx  context.Context
	log  *logBuffer
	name string
}

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.Lock()
	defer l.Unlock()
	return l.text.String()
}

// attach opens a driver without creating a queue. open also creates the queue "q".
func attach(t *testing.T, store ds.Batching, opts datastore.Options) *fixture {
	t.Helper()
	f := &fixture{t: t, ctx: t.Context(), log: &logBuffer{}, name: "q"}
	opts.Logger = slog.New(slog.NewTextHandler(f.log, nil))
	var err error
	f.Driver, err = datastore.New(f.ctx, store, opts)
	ok(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func open(t *testing.T, store ds.Batching, opts datastore.Options) *fixture {
	t.Helper()
	return attach(t, store, opts).create("q")
}

func (f *fixture) on(name string) *fixture {
	other := *f
	other.name = name
	return &other
}

func (f *fixture) create(name string) *fixture {
	f.t.Helper()
	_, err := f.Create(f.ctx, driver.CreateRequest{Queue: name})
	ok(f.t, err)
	return f.on(name)
}

func outgoing(bodies ...string) []driver.Outgoing {
	msgs := make([]driver.Outgoing, len(bodies))
	for i, body := range bodies {
		msgs[i].Body = []byte(body)
	}
	return msgs
}

// numbered returns n distinct bodies of at least size bytes.
func numbered(n, size int) []string {
	bodies := make([]string, n)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("%-*d", size, i)
	}
	return bodies
}

func (f *fixture) trySend(bodies ...string) ([]int64, error) {
	res, err := f.Send(f.ctx, driver.SendRequest{Queue: f.name, Messages: outgoing(bodies...)})
	return res.IDs, err
}

func (f *fixture) send(bodies ...string) (ids []int64) {
	f.t.Helper()
	for batch := range slices.Chunk(bodies, 5000) {
		more, err := f.trySend(batch...)
		ok(f.t, err)
		ids = append(ids, more...)
	}
	return ids
}

func (f *fixture) tryRead(n int) ([]driver.Message, error) {
	res, err := f.Read(f.ctx, driver.ReadRequest{Queue: f.name, Max: n, Visibility: time.Hour})
	return res.Messages, err
}

func (f *fixture) read(n int) []driver.Message {
	f.t.Helper()
	msgs, err := f.tryRead(n)
	ok(f.t, err)
	return msgs
}

func (f *fixture) leases(msgs []driver.Message) driver.SettleRequest {
	req := driver.SettleRequest{Queue: f.name}
	for _, m := range msgs {
		req.Leases = append(req.Leases, m.Lease)
	}
	return req
}

func (f *fixture) allHeld(res driver.SettleResult, err error) {
	f.t.Helper()
	ok(f.t, err)
	equal(f.t, "first stale lease", slices.Index(res.Held, false), -1)
}

func (f *fixture) delete(msgs []driver.Message) {
	f.t.Helper()
	f.allHeld(f.Delete(f.ctx, f.leases(msgs)))
}

func (f *fixture) archive(msgs []driver.Message) {
	f.t.Helper()
	f.allHeld(f.Archive(f.ctx, f.leases(msgs)))
}

func (f *fixture) peek(archived bool) (all []driver.Message) {
	f.t.Helper()
	for after := int64(0); ; after = all[len(all)-1].ID {
		res, err := f.Peek(f.ctx, driver.PeekRequest{Queue: f.name, Archived: archived, After: after, Max: 700})
		ok(f.t, err)
		if len(res.Messages) == 0 {
			return all
		}
		all = append(all, res.Messages...)
	}
}

func (f *fixture) holds(want ...string) {
	f.t.Helper()
	sameBodies(f.t, f.peek(false), want...)
}

func sameBodies(t *testing.T, msgs []driver.Message, want ...string) {
	t.Helper()
	got := make([]string, len(msgs))
	for i, m := range msgs {
		got[i] = string(m.Body)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages, %.200q; want %d, %.200q", len(got), strings.Join(got, ","), len(want), strings.Join(want, ","))
	}
}

func (f *fixture) checkpoint() {
	f.t.Helper()
	ok(f.t, datastore.Checkpoint(f.ctx, f.Driver))
}

func mentions(t *testing.T, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Fatalf("%q is not in: %v", part, text)
		}
	}
}

// count counts the store's steps of these kinds from now on.
func count(s *strictStore, ops ...string) *atomic.Int64 {
	var n atomic.Int64
	s.setHooks(func(_ context.Context, op, _ string) error {
		if slices.Contains(ops, op) {
			n.Add(1)
		}
		return nil
	}, nil)
	return &n
}

// stall blocks the store's steps of one kind until release is called. The
// channel tells when the first has arrived.
func stall(s *strictStore, stalled string) (arrived <-chan struct{}, release func()) {
	first, released := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(first) })
	s.setHooks(func(ctx context.Context, op, _ string) error {
		if op != stalled {
			return nil
		}
		arrive()
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, nil)
	return first, sync.OnceFunc(func() { close(released) })
}

func failAll(s *strictStore, failed string) {
	s.setHooks(func(_ context.Context, op, _ string) error {
		if op == failed {
			return errStore
		}
		return nil
	}, nil)
}
