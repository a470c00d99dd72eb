package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	mongocluster.Main(testserver.Main(m)).Run()
}

func Example() {
	main()
	// Output:
	// delivered {"customer":"acme","order":"17","type":"placed"}
	// delivered {"customer":"acme","order":"17","type":"paid"}
}

// customers plays every customer's endpoint, with no network, so that it works under a fake clock.
type customers struct {
	mu sync.Mutex
	// status answers an event. Nil accepts all.
	status   func(Event) int
	accepted []Event
	reports  []int64
}

func (c *customers) RoundTrip(r *http.Request) (*http.Response, error) {
	var e Event
	if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	res := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Retry-After": {"600"}}, Body: http.NoBody}
	if c.status != nil {
		res.StatusCode = c.status(e)
	}
	if res.StatusCode == http.StatusOK {
		c.accepted = append(c.accepted, e)
	}
	return res, nil
}

// got returns the events that a customer has accepted.
func (c *customers) got(customer string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var events []string
	for _, e := range c.accepted {
		if e.Customer == customer {
			events = append(events, e.Type+" "+e.Order)
		}
	}
	return strings.Join(events, ", ")
}

func (c *customers) want(t *testing.T, customer, want string) {
	t.Helper()
	if got := c.got(customer); got != want {
		t.Errorf("%s got %q, want %q", customer, got, want)
	}
}

func (c *customers) service(t *testing.T, client *queue.Client) *Service {
	return storetest.Must(NewService(t.Context(), client, &http.Client{Transport: c},
		func(customer string) string { return "http://" + customer + ".test" },
		func(n int64) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reports = append(c.reports, n)
		}))(t)
}

// start runs the service until stop is called or the test ends.
func start(t *testing.T, s *Service) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		storetest.OK(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

// onFakeClock runs a test on the memory driver, where sleeping takes no real time.
func onFakeClock(t *testing.T, test func(*testing.T, *customers, *Service)) {
	synctest.Test(t, func(t *testing.T) {
		client, c := queue.New(memory.New()), &customers{}
		t.Cleanup(func() { storetest.OK(t, client.Close()) })
		test(t, c, c.service(t, client))
	})
}

func TestOnlyAnUnpaidOrderIsRemindedOf(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *customers, s *Service) {
		storetest.Must(s.OrderPlaced(t.Context(), "acme", "1"))(t)
		reminder := storetest.Must(s.OrderPlaced(t.Context(), "acme", "2"))(t)
		storetest.OK(t, s.OrderPaid(t.Context(), "acme", "2", reminder))
		stop := start(t, s)
		time.Sleep(time.Minute)
		stop()
		c.want(t, "acme", "placed 1, placed 2, paid 2")
		time.Sleep(remindAfter)
		start(t, s)
		time.Sleep(time.Minute)
		c.want(t, "acme", "placed 1, placed 2, paid 2, unpaid 1")
	})
}

func TestALargeCustomerDelaysASmallOneByOneTurnAndTheRateHolds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *customers, s *Service) {
		for i := range 500 {
			storetest.OK(t, s.announce(t.Context(), Event{"large", fmt.Sprint(i), "placed"}))
		}
		storetest.OK(t, s.announce(t.Context(), Event{"small", "x", "placed"}))
		stop := start(t, s)
		time.Sleep(2500 * time.Millisecond)
		stop()
		c.want(t, "small", "placed x")
		if len(c.accepted) != 150 {
			t.Errorf("%d events in three periods of the rate, want 150", len(c.accepted))
		}
	})
}

func TestBeingSlowedDownCostsNoAttemptAndEndsInExpiry(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *customers, s *Service) {
		c.status = func(Event) int { return http.StatusTooManyRequests }
		storetest.OK(t, s.announce(t.Context(), Event{"busy", "1", "placed"}))
		stop := start(t, s)
		time.Sleep(155 * time.Minute) // That is more tries than MaxAttempts, and halfway between two.
		stop()
		if m := storetest.Must(s.jobs.Get(t.Context(), 1))(t); m.State != queue.Delayed || m.ReadCount != 0 {
			t.Errorf("the event is %s after %d attempts, want delayed after none", m.State, m.ReadCount)
		}
		time.Sleep(deliverWithin)
		start(t, s)
		time.Sleep(time.Minute)
		if m := storetest.Must(s.jobs.Get(t.Context(), 1))(t); m.State != queue.Archived {
			t.Errorf("the event is %s, want archived", m.State)
		}
	})
}

func TestTheNightlyReportComesOnceFromTwoReplicas(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *customers, s *Service) {
		c.status = func(Event) int { return http.StatusGone }
		storetest.OK(t, s.announce(t.Context(), Event{"gone", "1", "placed"}))
		time.Sleep(110 * time.Minute) // The clock starts at 01:00 in Berlin.
		stops := []func(){start(t, s), start(t, s)}
		time.Sleep(20 * time.Minute)
		for _, stop := range stops {
			stop()
		}
		if !slices.Equal(c.reports, []int64{1}) {
			t.Errorf("got the reports %v, want one of 1 undelivered event", c.reports)
		}
	})
}

func TestAHandlerAsksForTheRightAction(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *customers, s *Service) {
		event := queue.Message{Headers: map[string]string{"kind": kindEvent}, Body: []byte(`{"customer": "acme"}`)}
		for status, want := range map[int]queue.Action{200: queue.ActionSettle, 410: queue.ActionDeadLetter, 429: queue.ActionSnooze, 503: queue.ActionRetry} {
			c.status = func(Event) int { return status }
			if got, _ := queue.ActionOf(s.handle(t.Context(), event)); got != want {
				t.Errorf("status %d: got %s, want %s", status, got, want)
			}
		}
	})
}

func TestARedirectedEventIsNotTakenForDelivered(t *testing.T) {
	endpoints := http.NewServeMux()
	endpoints.Handle("/old", http.RedirectHandler("/new", http.StatusMovedPermanently))
	endpoints.HandleFunc("/new", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(endpoints)
	defer server.Close()
	s := storetest.Must(NewService(t.Context(), storetest.Open(t, "memory:"), server.Client(), func(string) string { return server.URL + "/old" }, nil))(t)
	event := queue.Message{Headers: map[string]string{"kind": kindEvent}, Body: []byte(`{"customer": "acme"}`)}
	if got, _ := queue.ActionOf(s.handle(t.Context(), event)); got != queue.ActionDeadLetter {
		t.Errorf("got %s, want %s", got, queue.ActionDeadLetter)
	}
}

func TestARedrivenEventKeepsItsIdempotencyKey(t *testing.T) {
	keys := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys <- r.Header.Get("Idempotency-Key")
		w.WriteHeader(http.StatusGone)
	}))
	defer server.Close()
	s := storetest.Must(NewService(t.Context(), storetest.Open(t, "memory:"), server.Client(), func(string) string { return server.URL }, nil))(t)
	if err := errors.Join(s.jobs.Unschedule(t.Context(), "report"), s.announce(t.Context(), Event{"acme", "17", "paid"})); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := s.jobs.Consume(t.Context(), s.handle, queue.ConsumeOptions{UntilEmpty: true}); err != nil {
			t.Fatal(err)
		}
		if n := storetest.Must(s.jobs.Redrive(t.Context(), queue.RedriveOptions{}))(t); n != 1 {
			t.Fatalf("redrove %d events, want 1", n)
		}
		if key := <-keys; key != "paid/17" {
			t.Errorf("the key is %q", key)
		}
	}
}
