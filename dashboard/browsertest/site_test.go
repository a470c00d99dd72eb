package browsertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/dashboard"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
	_ "github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

var discard = slog.New(slog.DiscardHandler)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a dashboard on a store, and a window in which to look at it.
type site struct {
	*window
	client *queue.Client
	// before, if set, sees each request first, and returns false if it has answered it.
	before atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func sqliteURL(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "queue.db") }

// newSite serves a dashboard. With a prefix, it stands behind a proxy that removes the prefix.
func newSite(t *testing.T, storeURL, prefix string, opts dashboard.Options) *site {
	c, err := queue.Open(t.Context(), storeURL)
	ok(t, err)
	s := &site{client: c}
	opts.Logger = discard
	d := dashboard.New(c, opts)
	t.Cleanup(func() {
		d.Close()
		ok(t, c.Close())
	})
	serve := func(h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.URL
	}
	base := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := s.before.Load(); before == nil || (*before)(w, r) {
			d.ServeHTTP(w, r)
		}
	}))
	if prefix != "" {
		backend, err := url.Parse(base)
		ok(t, err)
		proxy := httputil.NewSingleHostReverseProxy(backend)
		proxy.ErrorLog = slog.NewLogLogger(discard.Handler(), slog.LevelInfo)
		mux := http.NewServeMux()
		mux.Handle(prefix+"/", http.StripPrefix(prefix, proxy))
		base = serve(mux)
	}
	s.window = newWindow(t, base+prefix+"/")
	return s
}

// onEachSite runs a job at the root on SQLite, and under a prefix on PostgreSQL.
func onEachSite(t *testing.T, job func(*testing.T, *site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { job(t, newSite(t, sqliteURL(t), "", dashboard.Options{})) })
	t.Run("postgres under a prefix", func(t *testing.T) { job(t, newSite(t, testserver.PostgresURL(t), "/a/b", dashboard.Options{})) })
}

func bodies(texts ...string) (msgs []queue.Outgoing) {
	for _, text := range texts {
		msgs = append(msgs, queue.Outgoing{Body: []byte(text)})
	}
	return msgs
}

func (s *site) send(name string, msgs ...queue.Outgoing) *queue.Queue {
	s.t.Helper()
	q, err := s.client.Create(s.t.Context(), name)
	ok(s.t, err)
	_, err = q.SendBatch(s.t.Context(), msgs)
	ok(s.t, err)
	return q
}

// handle consumes the next n messages, archives those that succeed, and leaves those that fail for an hour.
func (s *site) handle(q *queue.Queue, n int, result func(queue.Message) error) {
	s.t.Helper()
	ctx, stop := context.WithTimeout(s.t.Context(), waitTimeout)
	defer stop()
	ok(s.t, q.Consume(ctx, func(_ context.Context, m queue.Message) error {
		if n--; n == 0 {
			stop()
		}
		return result(m)
	}, queue.ConsumeOptions{Archive: true, MinBackoff: time.Hour, MaxBackoff: time.Hour, Logger: discard}))
	if n != 0 {
		s.t.Fatalf("%d messages were not handled", n)
	}
}

func succeed(queue.Message) error        { return nil }
func failWithBody(m queue.Message) error { return errors.New(string(m.Body)) }
func dieWithBody(m queue.Message) error  { return queue.Permanent(failWithBody(m)) }

// holds checks a queue's messages, each given as its state and body.
func (s *site) holds(name string, want ...string) {
	s.t.Helper()
	msgs, err := s.client.Queue(name).Peek(s.t.Context(), queue.PeekOptions{})
	ok(s.t, err)
	var got []string
	for _, m := range msgs {
		got = append(got, fmt.Sprintf("%s %s", m.State, m.Body))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}
