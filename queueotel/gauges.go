package queueotel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/oneq-go/queue"
)

const stateKey = attribute.Key("oneq.message.state")

type gauges struct {
	client *queue.Client
	names  []string

	messages, retrying, blocked, paused           metric.Int64ObservableGauge
	total                                         metric.Int64ObservableCounter
	oldestAge, oldestVisibleAge, oldestBlockedAge metric.Float64ObservableGauge
}

// Observe reports the [queue.Metrics] of the named queues each time metrics are
// collected. With no names it reports every queue that exists at that time. The
// metrics describe the whole store, so only one process needs to call Observe.
// Unregister the result before closing c.
func (t *Telemetry) Observe(c *queue.Client, queueNames ...string) (metric.Registration, error) {
	g := &gauges{client: c, names: slices.Clone(queueNames)}
	var errs [8]error
	g.messages, errs[0] = t.meter.Int64ObservableGauge("oneq.queue.messages", metric.WithUnit("{message}"),
		metric.WithDescription("Messages in the queue, by state: visible, delayed or in_flight."))
	g.total, errs[1] = t.meter.Int64ObservableCounter("oneq.queue.sent_messages", metric.WithUnit("{message}"),
		metric.WithDescription("Messages ever sent, published or moved to the queue, by any process."))
	g.oldestAge, errs[2] = t.meter.Float64ObservableGauge("oneq.queue.oldest_age", metric.WithUnit("s"),
		metric.WithDescription("Time since the oldest message was sent; absent if the queue is empty."))
	g.oldestVisibleAge, errs[3] = t.meter.Float64ObservableGauge("oneq.queue.oldest_visible_age", metric.WithUnit("s"),
		metric.WithDescription("How long the next message has been ready to read; zero if none is."))
	g.retrying, errs[4] = t.meter.Int64ObservableGauge("oneq.queue.retrying_messages", metric.WithUnit("{message}"),
		metric.WithDescription("The in_flight messages that wait for a retry."))
	g.blocked, errs[5] = t.meter.Int64ObservableGauge("oneq.queue.blocked_messages", metric.WithUnit("{message}"),
		metric.WithDescription("The delayed messages that wait behind the head of a group."))
	g.oldestBlockedAge, errs[6] = t.meter.Float64ObservableGauge("oneq.queue.oldest_blocked_age", metric.WithUnit("s"),
		metric.WithDescription("Time since the oldest blocked message was sent; zero if there is none."))
	g.paused, errs[7] = t.meter.Int64ObservableGauge("oneq.queue.paused", metric.WithDescription("1 if the queue is paused, else 0."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("queueotel: %w", err)
	}
	return t.meter.RegisterCallback(g.collect, g.messages, g.total, g.oldestAge, g.oldestVisibleAge, g.retrying, g.blocked, g.oldestBlockedAge, g.paused)
}

func (g *gauges) collect(ctx context.Context, o metric.Observer) error {
	names := g.names
	if len(names) == 0 {
		infos, err := g.client.List(ctx)
		if err != nil {
			return fmt.Errorf("queueotel: %w", err)
		}
		for _, info := range infos {
			names = append(names, info.Name)
		}
	}
	var errs []error
	for _, name := range names {
		if err := g.observe(ctx, o, g.client.Queue(name)); err != nil && !errors.Is(err, queue.ErrNoQueue) {
			errs = append(errs, fmt.Errorf("queueotel: %w", err))
		}
	}
	return errors.Join(errs...)
}

func (g *gauges) observe(ctx context.Context, o metric.Observer, q *queue.Queue) error {
	m, err := q.Metrics(ctx)
	if err != nil {
		return err
	}
	of := metric.WithAttributes(system, semconv.MessagingDestinationName(q.Name()))
	o.ObserveInt64(g.messages, m.Visible, of, metric.WithAttributes(stateKey.String("visible")))
	o.ObserveInt64(g.messages, m.Delayed, of, metric.WithAttributes(stateKey.String("delayed")))
	o.ObserveInt64(g.messages, m.InFlight, of, metric.WithAttributes(stateKey.String("in_flight")))
	o.ObserveInt64(g.total, m.Total, of)
	o.ObserveFloat64(g.oldestVisibleAge, m.OldestVisibleAge.Seconds(), of)
	if m.OldestAge != nil {
		o.ObserveFloat64(g.oldestAge, m.OldestAge.Seconds(), of)
	}
	o.ObserveInt64(g.retrying, m.Retrying, of)
	o.ObserveInt64(g.blocked, m.Blocked, of)
	o.ObserveFloat64(g.oldestBlockedAge, m.OldestBlockedAge.Seconds(), of)
	s, err := q.Settings(ctx)
	if err == nil {
		o.ObserveInt64(g.paused, map[bool]int64{true: 1}[s.Paused], of)
	}
	return err
}
