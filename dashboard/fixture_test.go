package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
)

// watchedStore counts the calls that read, and can slow or fail them.
type watchedStore struct {
	driver.Driver
	reads, counts atomic.Int64
	countTime     atomic.Int64
	listTime      atomic.Int64
	down          atomic.Bool
	// damaged names a queue on which Peek fails.
	damaged atomic.Value
}

var errDown = errors.New("dial db.internal: connection refused")

func (s *watchedStore) read() error {
	if s.reads.Add(1); s.down.Load() {
		return errDown
	}
	return nil
}

func (s *watchedStore) List(ctx context.Context, req driver.ListRequest) (driver.ListResult, error) {
	// Like a call that is stuck in a driver, this ignores its context.
	time.Sleep(time.Duration(s.listTime.Load()))
	if err := s.read(); err != nil {
		return driver.ListResult{}, err
	}
	return s.Driver.List(ctx, req)
}

func (s *watchedStore) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if err := s.read(); err != nil {
		return driver.PeekResult{}, err
	}
	if s.damaged.Load() == req.Queue {
		return driver.PeekResult{}, driver.ErrInvalid
	}
	return s.Driver.Peek(ctx, req)
}

func (s *watchedStore) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	if err := s.read(); err != nil {
		return driver.SubscriptionsResult{}, err
	}
	return s.Driver.Subscriptions(ctx, req)
}

func (s *watchedStore) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	s.counts.Add(1)
	select {
	case <-time.After(time.Duration(s.countTime.Load())):
	case <-ctx.Done():
	}
	if err := s.read(); err != nil {
		return driver.MetricsResult{}, err
	}
	return s.Driver.Metrics(ctx, req)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type fixture struct {
	*testing.T
	store   *watchedStore
	client  *queue.Client
	handler *Handler
	log     logBuffer
}

func newFixture(t *testing.T, opts Options) *fixture {
	f := &fixture{T: t, store: &watchedStore{Driver: memory.New()}}
	f.client = queue.New(f.store)
	opts.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.handler = New(f.client, opts)
	t.Cleanup(func() {
		f.handler.Close()
		f.ok(f.client.Close())
	})
	return f
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// fill creates a queue with n copies of a message.
func (f *fixture) fill(name string, n int, msg queue.Outgoing) *queue.Queue {
	f.Helper()
	q, err := f.client.Create(f.Context(), name)
	f.ok(err)
	for range n {
		_, err := q.Send(f.Context(), msg)
		f.ok(err)
	}
	return q
}

// furnish creates a queue with something for every page to show, and the secret in every text.
// Message 1 is archived, 2 has become dead letter 1, 3 is delayed and 4 is blocked behind it.
func (f *fixture) furnish(name, secret string) {
	f.Helper()
	msg := queue.Outgoing{Body: []byte(secret), Headers: map[string]string{secret: secret}, Group: secret}
	q := f.fill(name, 2, msg)
	f.ok(q.Consume(f.Context(), func(_ context.Context, m queue.Message) error {
		if m.ID == 2 {
			return queue.Permanent(errors.New(secret))
		}
		return nil
	}, queue.ConsumeOptions{UntilEmpty: true, Archive: true, Logger: slog.New(slog.DiscardHandler)}))
	msg.Delay = time.Hour
	f.fill(name, 2, msg)
	f.ok(q.Schedule(f.Context(), queue.Schedule{Name: "of_" + name, Cron: "@every 24h", Message: msg}))
	_, err := f.client.Subscribe(f.Context(), queue.Subscription{Topic: "to_" + name, Queue: name})
	f.ok(err)
}

// contents describes all that the store holds.
func (f *fixture) contents() string {
	f.Helper()
	var all strings.Builder
	add := func(v any, err error) {
		f.ok(errors.Join(err, json.NewEncoder(&all).Encode(v)))
	}
	infos, err := f.client.List(f.Context())
	add(infos, err)
	for _, info := range infos {
		q := f.client.Queue(info.Name)
		add(q.Peek(f.Context(), queue.PeekOptions{}))
		add(q.Peek(f.Context(), queue.PeekOptions{Archived: true}))
		add(q.Settings(f.Context()))
		add(q.Schedules(f.Context()))
	}
	return all.String()
}

type response struct {
	f *fixture
	*httptest.ResponseRecorder
	target string
}

// do sends a request from this machine. The query of a POST goes in its body.
func (f *fixture) do(method, target string, edits ...func(*http.Request)) response {
	route, form, _ := strings.Cut(target, "?")
	r := httptest.NewRequest(method, "http://localhost/a/b/"+target, nil)
	if method == http.MethodPost {
		r = httptest.NewRequest(method, "http://localhost/a/b/"+route, strings.NewReader(form))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	r.RemoteAddr = "127.0.0.1:50000"
	for _, edit := range edits {
		edit(r)
	}
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return response{f, w, method + " " + target}
}

func (f *fixture) get(target string) response  { return f.do(http.MethodGet, target) }
func (f *fixture) post(target string) response { return f.do(http.MethodPost, target) }

// is checks the status, and some texts of the page.
func (r response) is(status int, texts ...string) response {
	r.f.Helper()
	if r.Code != status {
		r.f.Fatalf("%.200s gave status %d, want %d\n%.3000s\n%s", r.target, r.Code, status, r.Body, &r.f.log)
	}
	for _, text := range texts {
		if !strings.Contains(r.Body.String(), text) {
			r.f.Fatalf("%.200s lacks %q\n%.8000s", r.target, text, r.Body)
		}
	}
	return r
}

func (r response) lacks(texts ...string) {
	r.f.Helper()
	for _, text := range texts {
		if strings.Contains(r.Body.String(), text) {
			r.f.Fatalf("%.200s shows %q\n%.8000s", r.target, text, r.Body)
		}
	}
}

// follow gets the page that a change redirected to.
func (r response) follow() response {
	r.f.Helper()
	return r.f.get(strings.TrimPrefix(r.is(http.StatusSeeOther).Header().Get("Location"), "./"))
}

// pagesOf returns a request for every page, on a furnished queue.
func pagesOf(name string) (targets []string) {
	for route := range pageRoutes {
		for _, query := range []string{"id=3&verb=cancel", "id=1&state=archived&all=1&verb=resend"} {
			targets = append(targets, route+"?queue="+url.QueryEscape(name)+"&"+query)
		}
	}
	return targets
}
