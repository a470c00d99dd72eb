package cli

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

var (
	messagesDesc = prometheus.NewDesc("oneq_queue_messages",
		"Messages in the queue, by state: visible, delayed or in_flight.", []string{"queue", "state"}, nil)
	sentDesc = prometheus.NewDesc("oneq_queue_sent_messages_total",
		"Messages ever sent, published or moved to the queue.", []string{"queue"}, nil)
	oldestVisibleDesc = prometheus.NewDesc("oneq_queue_oldest_visible_age_seconds",
		"How long the next message has been ready to read; zero if none is.", []string{"queue"}, nil)
	retryingDesc = prometheus.NewDesc("oneq_queue_retrying_messages",
		"The in_flight messages that wait for a retry.", []string{"queue"}, nil)
	blockedDesc = prometheus.NewDesc("oneq_queue_blocked_messages",
		"The delayed messages that wait behind the head of a group.", []string{"queue"}, nil)
	oldestBlockedDesc = prometheus.NewDesc("oneq_queue_oldest_blocked_age_seconds",
		"Time since the oldest blocked message was sent; zero if there is none.", []string{"queue"}, nil)
	pausedDesc = prometheus.NewDesc("oneq_queue_paused",
		"1 if the queue is paused, else 0; absent if its settings cannot be read.", []string{"queue"}, nil)
	oldestDesc = prometheus.NewDesc("oneq_queue_oldest_age_seconds",
		"Time since the oldest message was sent; absent if the queue is empty.", []string{"queue"}, nil)
	newestDesc = prometheus.NewDesc("oneq_queue_newest_age_seconds",
		"Time since the newest message was sent; absent if the queue is empty.", []string{"queue"}, nil)
)

// snapshot is the prometheus.Collector of one scrape.
type snapshot []metricsRecord

func (s snapshot) Describe(descs chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(s, descs)
}

func (s snapshot) Collect(metrics chan<- prometheus.Metric) {
	add := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		metrics <- metric
	}
	for _, r := range s {
		add(messagesDesc, prometheus.GaugeValue, float64(r.Visible), r.Queue, "visible")
		add(messagesDesc, prometheus.GaugeValue, float64(r.Delayed), r.Queue, "delayed")
		add(messagesDesc, prometheus.GaugeValue, float64(r.InFlight), r.Queue, "in_flight")
		add(sentDesc, prometheus.CounterValue, float64(r.Total), r.Queue)
		add(oldestVisibleDesc, prometheus.GaugeValue, float64(r.OldestVisibleAge), r.Queue)
		add(retryingDesc, prometheus.GaugeValue, float64(r.Retrying), r.Queue)
		add(blockedDesc, prometheus.GaugeValue, float64(r.Blocked), r.Queue)
		add(oldestBlockedDesc, prometheus.GaugeValue, float64(r.OldestBlockedAge), r.Queue)
		if r.Paused != nil {
			add(pausedDesc, prometheus.GaugeValue, map[bool]float64{true: 1}[*r.Paused], r.Queue)
		}
		if r.OldestAge != nil && r.NewestAge != nil {
			add(oldestDesc, prometheus.GaugeValue, float64(*r.OldestAge), r.Queue)
			add(newestDesc, prometheus.GaugeValue, float64(*r.NewestAge), r.Queue)
		}
	}
}

// scrape reads the metrics for each HTTP request, with that request's context, so that
// no query keeps running after the scraper disconnects.
func (a *app) scrape(m *monitor) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		registry := prometheus.NewRegistry()
		records, err := m.measure(r.Context())
		if err == nil {
			err = registry.Register(snapshot(records))
		}
		if err != nil {
			// Log the error but do not send it to the scraper, since it may name hosts and users.
			a.stderr.report(err)
			http.Error(w, "the store could not be measured; oneq's standard error says why", http.StatusServiceUnavailable)
			return
		}
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}
}

func (a *app) serveMetrics(address string, named []string) error {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return usagef("--listen takes HOST:PORT, as in localhost:9464, or :PORT for every interface")
	}
	return a.withMonitor(named, func(m *monitor) error {
		if _, err := m.measure(a.stopping); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", a.scrape(m))
		mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
		server := &http.Server{
			Handler:           mux,
			ReadHeaderTimeout: 10 * time.Second,
			BaseContext:       func(net.Listener) context.Context { return a.aborted },
		}
		a.stderr.notef("serving http://%s/metrics", listener.Addr())
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		select {
		case err := <-failed:
			return err
		case <-a.stopping.Done():
			return a.stopServer(server)
		}
	})
}
