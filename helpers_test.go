package queue_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errOutage = errors.New("store is down")

// spy is the memory driver with batching on, a record of its calls, and hooks
// that delay or fail them.
type spy struct {
	driver.Driver
	features driver.Features

	mu      sync.Mutex
	sizes   map[string][]int
	before  map[string]func(ctx context.Context) error
	after   map[string]func(ctx context.Context) error
	wakes   []func()
	stopped int
	// readCap, if not zero, cuts each Read short.
	readCap int
}

func newSpy() *spy {
	return &spy{
		Driver:   memory.New(),
		features: driver.Features{Move: true, Topics: true},
		sizes:    map[string][]int{},
		before:   map[string]func(context.Context) error{},
		after:    map[string]func(context.Context) error{},
	}
}

func (s *spy) Features() driver.Features { return s.features }

// on sets the hook that runs before a method, and onceDone the one that runs after it.
func (s *spy) on(method string, hook func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before[method] = hook
}

func (s *spy) onceDone(method string, hook func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.after[method] = hook
}

// seen returns the size of each request that a method got.
func (s *spy) seen(method string) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sizes[method])
}

func spied[Req, Res any](ctx context.Context, s *spy, method string, size int, fn func(context.Context, Req) (Res, error), req Req) (res Res, err error) {
	s.mu.Lock()
	s.sizes[method] = append(s.sizes[method], size)
	before, after := s.before[method], s.after[method]
	s.mu.Unlock()
	if before != nil {
		if err := before(ctx); err != nil {
			return res, err
		}
	}
	if res, err = fn(ctx, req); err == nil && after != nil {
		err = after(ctx)
	}
	return res, err
}

func (s *spy) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return spied(ctx, s, "Send", len(req.Messages), func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
		if slices.ContainsFunc(req.Messages, func(m driver.Outgoing) bool { return string(m.Body) == "refuse me" }) {
			return driver.SendResult{}, driver.ErrTooLarge
		}
		return s.Driver.Send(ctx, req)
	}, req)
}

func (s *spy) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	asked := req.Max
	if s.readCap > 0 {
		req.Max = min(req.Max, s.readCap)
	}
	res, err := spied(ctx, s, "Read", asked, s.Driver.Read, req)
	res.More = req.Max < asked && len(res.Messages) == req.Max
	return res, err
}

func (s *spy) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return spied(ctx, s, "Delete", len(req.Leases), s.Driver.Delete, req)
}

func (s *spy) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return spied(ctx, s, "SetVisibility", len(req.Leases), s.Driver.SetVisibility, req)
}

func (s *spy) Flush(ctx context.Context, req driver.FlushRequest) (driver.FlushResult, error) {
	return spied(ctx, s, "Flush", 0, s.Driver.Flush, req)
}

func (s *spy) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakes = append(s.wakes, req.Wake)
	return driver.WatchResult{Stop: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stopped++
	}}, nil
}

// watches counts the watches begun and stopped.
func (s *spy) watches() [2]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return [2]int{len(s.wakes), s.stopped}
}

// hold returns a hook that blocks until release is called or its context ends.
func hold() (hook func(context.Context) error, release func()) {
	gate := make(chan struct{})
	return func(ctx context.Context) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, func() { close(gate) }
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// open returns a client on a driver, and its queue "jobs".
func open(t *testing.T, d driver.Driver) (*queue.Client, *queue.Queue) {
	t.Helper()
	c := queue.New(d)
	t.Cleanup(func() { ok(t, c.Close()) })
	q, err := c.Create(t.Context(), "jobs")
	ok(t, err)
	return c, q
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func same[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func text(body string) queue.Outgoing { return queue.Outgoing{Body: []byte(body)} }

func send(t *testing.T, q *queue.Queue, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		_, err := q.Send(t.Context(), text(body))
		ok(t, err)
	}
}

func read(t *testing.T, q *queue.Queue, most int) []queue.Message {
	t.Helper()
	msgs, err := q.Read(t.Context(), queue.ReadOptions{Max: most})
	ok(t, err)
	return msgs
}

func peek(t *testing.T, q *queue.Queue) []queue.Message {
	t.Helper()
	msgs, err := q.Peek(t.Context(), queue.PeekOptions{Max: 10_000})
	ok(t, err)
	return msgs
}

func bodies(msgs []queue.Message) (out []string) {
	for _, m := range msgs {
		out = append(out, string(m.Body))
	}
	return out
}

// later runs fn on a goroutine, and returns a function that waits for its result.
func later[T any](fn func() (T, error)) func() (T, error) {
	var res T
	var err error
	var wg sync.WaitGroup
	wg.Go(func() { res, err = fn() })
	return func() (T, error) {
		wg.Wait()
		return res, err
	}
}
