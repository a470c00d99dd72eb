package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"time"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/dashboard"
)

// viewedQueue is a dashboard on a queue of some length.
type viewedQueue struct {
	handler *dashboard.Handler
	name    string
	length  int
}

// dashboardRow compares the dashboard on n messages with the same on a thousandth as many.
func dashboardRow(store contender.Store, n int) row {
	const least = 1000
	n = max(n, 2*least)
	few := max(least, n/1000)
	large, small := oneqOn(store).Named(count(n)+" messages"), oneqOn(store).Named(count(few)+" messages")
	lengths := map[string]int{large.Name: n, small.Name: few}
	viewed := map[*workload.Session]viewedQueue{}
	c := comparison{ratios: []ratio{versus(large, small, 0.5)}, least: 20, noCeiling: true}
	c.prepare = func(ctx context.Context, name string, s *workload.Session) error {
		oneq, err := workload.As[*contender.OneqQueue](s.Queue)
		if err != nil {
			return err
		}
		v := viewedQueue{dashboard.New(oneq.Client, dashboard.Options{}), oneq.Queue.Name(), lengths[name]}
		viewed[s] = v
		s.Add(func() error {
			v.handler.Close()
			return nil
		})
		return s.AddFiller(ctx, v.length, s.Queue.Send)
	}
	c.work = func(ctx context.Context, s *workload.Session, n int) (workload.Sample, error) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		sample, start := workload.Sample{Messages: n}, time.Now()
		for range n {
			began := time.Now()
			if err := viewed[s].view(ctx); err != nil {
				return sample, err
			}
			sample.Latencies = append(sample.Latencies, time.Since(began))
		}
		sample.Elapsed = time.Since(start)
		runtime.ReadMemStats(&after)
		sample.Allocations = after.Mallocs - before.Mallocs
		return sample, nil
	}
	return c.row(store, fmt.Sprintf("growth/%s/dashboard/%d", store.Name, n), "the dashboard's queue list and a page of messages")
}

// view gets the list of queues, and a full page of messages from a random place.
func (v viewedQueue) view(ctx context.Context) error {
	// The dashboard caches 128 pages, so at 10,000 messages about one in eighty is not read from the store.
	page := fmt.Sprintf("/messages?queue=%s&after=%d", v.name, rand.IntN(v.length-100))
	for target, want := range map[string]string{"/": `id="queue-` + v.name, page: `rel="next"`} {
		r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+target, nil), httptest.NewRecorder()
		r.RemoteAddr = "127.0.0.1:1"
		if v.handler.ServeHTTP(w, r); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), want) {
			return fmt.Errorf("%s gave status %d, or lacks %s", target, w.Code, want)
		}
	}
	return nil
}
