package queueotel_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/queueotel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*testing.T
	telemetry *queueotel.Telemetry
	tracer    trace.Tracer
	spans     *tracetest.InMemoryExporter
	reader    *sdkmetric.ManualReader
	client    *queue.Client
	plain     *queue.Queue
	traced    *queueotel.Queue
}

// run gives test a queue named jobs, on a clock that moves only when all wait.
func run(t *testing.T, propagator propagation.TextMapPropagator, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader(), client: queue.New(memory.New())}
		defer f.client.Close()
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(f.spans))
		var err error
		f.telemetry, err = queueotel.New(queueotel.Options{
			TracerProvider: tracers,
			MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(f.reader)),
			Propagator:     propagator,
		})
		f.ok(err)
		f.plain, err = f.client.Create(t.Context(), "jobs")
		f.ok(err)
		f.tracer, f.traced = tracers.Tracer("test"), f.telemetry.Queue(f.plain)
		test(f)
	})
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) consume(ctx context.Context, q *queue.Queue, handler queue.Handler) {
	f.Helper()
	f.ok(q.Consume(ctx, handler, queue.ConsumeOptions{
		Middleware: []queue.Middleware{f.telemetry.Middleware(q.Name())},
		UntilEmpty: true, MaxAttempts: 1, Concurrency: 1, Logger: slog.New(slog.DiscardHandler),
	}))
}

// span returns the first span of a name, and checks its kind and attributes.
func (f *fixture) span(name string, kind trace.SpanKind, want ...string) tracetest.SpanStub {
	f.Helper()
	spans := f.spans.GetSpans()
	i := slices.IndexFunc(spans, func(s tracetest.SpanStub) bool { return s.Name == name })
	if i < 0 {
		f.Fatalf("no span is named %q", name)
	}
	operation, destination, _ := strings.Cut(name, " ")
	want = append(want, "messaging.system.name=oneq", "messaging.operation.name="+operation, "messaging.destination.name="+destination)
	slices.Sort(want)
	if got := pairs(spans[i].Attributes); spans[i].SpanKind != kind || !slices.Equal(got, want) {
		f.Errorf("%s is a %v span with %v; want a %v span with %v", name, spans[i].SpanKind, got, kind, want)
	}
	return spans[i]
}

func pairs(attributes []attribute.KeyValue) []string {
	var all []string
	for _, a := range attributes {
		all = append(all, string(a.Key)+"="+a.Value.String())
	}
	slices.Sort(all)
	return all
}

// wantMetrics checks every series of the instruments whose names start with
// prefix. A series is named by its instrument and the values of the attributes
// that vary. A histogram's value is its sum.
func (f *fixture) wantMetrics(prefix string, want map[string]float64) {
	f.Helper()
	var collected metricdata.ResourceMetrics
	f.ok(f.reader.Collect(f.Context(), &collected))
	got := map[string]float64{}
	add := func(name string, set attribute.Set, value float64) {
		name, ok := strings.CutPrefix(name, prefix)
		for _, key := range []attribute.Key{"messaging.operation.name", "messaging.destination.name", "oneq.message.state", "error.type"} {
			if v, has := set.Value(key); has {
				name += " " + v.AsString()
			}
		}
		if ok {
			got[name] = value
		}
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			eachPoint(m, add)
		}
	}
	if !maps.Equal(got, want) {
		f.Errorf("got %v\nwant %v", got, want)
	}
}

func eachPoint(m metricdata.Metrics, add func(name string, set attribute.Set, value float64)) {
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		for _, p := range data.DataPoints {
			add(m.Name, p.Attributes, float64(p.Value))
		}
	case metricdata.Gauge[int64]:
		for _, p := range data.DataPoints {
			add(m.Name, p.Attributes, float64(p.Value))
		}
	case metricdata.Gauge[float64]:
		for _, p := range data.DataPoints {
			add(m.Name, p.Attributes, p.Value)
		}
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			add(m.Name, p.Attributes, p.Sum)
		}
	}
}

func TestTheTraceGoesFromTheSenderToTheHandler(t *testing.T) {
	run(t, propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}), func(f *fixture) {
		bag, err := baggage.Parse("tenant=acme")
		f.ok(err)
		ctx, request := f.tracer.Start(baggage.ContextWithBaggage(f.Context(), bag), "request")
		headers := map[string]string{"kind": "mail", "tracestate": "old=1"}
		_, err = f.traced.Send(ctx, queue.Outgoing{Headers: headers})
		f.ok(err)
		if len(headers) != 2 {
			f.Errorf("the caller's headers became %v", headers)
		}

		ctx, worker := f.tracer.Start(f.Context(), "worker")
		var inHandler trace.SpanContext
		f.consume(ctx, f.plain, func(ctx context.Context, m queue.Message) error {
			inHandler = trace.SpanContextFromContext(ctx)
			if m.Headers["kind"] != "mail" || m.Headers["tracestate"] != "" || baggage.FromContext(ctx).Member("tenant").Value() != "acme" {
				f.Errorf("the handler got headers %v and baggage %v", m.Headers, baggage.FromContext(ctx))
			}
			time.Sleep(2 * time.Second)
			return nil
		})

		send := f.span("send jobs", trace.SpanKindProducer, "messaging.operation.type=send", "messaging.message.id=1")
		process := f.span("process jobs", trace.SpanKindConsumer, "messaging.operation.type=process", "messaging.message.id=1", "oneq.message.read_count=1", "oneq.handler.action=settle")
		if !send.Parent.Equal(request.SpanContext()) || process.Parent.SpanID() != send.SpanContext.SpanID() || !inHandler.Equal(process.SpanContext) {
			f.Error("request, send, process and the handler are not each other's parents")
		}
		if len(process.Links) != 2 || process.Links[0].SpanContext.SpanID() != send.SpanContext.SpanID() || !process.Links[1].SpanContext.Equal(worker.SpanContext()) {
			f.Errorf("the process span links to %v", process.Links)
		}
		f.wantMetrics("messaging.", map[string]float64{
			"client.sent.messages send jobs":        1,
			"client.operation.duration send jobs":   0,
			"client.consumed.messages process jobs": 1,
			"process.duration process jobs":         2,
		})
	})
}

func TestReadLinksToTheSenderAndSettlingIsTraced(t *testing.T) {
	run(t, nil, func(f *fixture) {
		ctx := f.Context()
		_, err := f.traced.SendBatch(ctx, make([]queue.Outgoing, 3))
		f.ok(err)
		messages, err := f.traced.Read(ctx, queue.ReadOptions{Max: 10})
		f.ok(err)
		f.ok(f.traced.SetVisibility(ctx, time.Hour, messages[0].Receipt))
		f.ok(f.traced.Archive(ctx, messages[1].Receipt))
		if err := f.traced.Delete(ctx, messages[1].Receipt, messages[2].Receipt); !errors.Is(err, queue.ErrStaleReceipt) {
			f.Errorf("deleting an archived message: %v", err)
		}
		_, err = f.traced.Read(ctx, queue.ReadOptions{Wait: time.Minute})
		f.ok(err)
		if m, err := f.traced.Metrics(ctx); err != nil || m.Length != 1 || m.InFlight != 1 {
			f.Errorf("left %+v, %v", m, err)
		}

		send := f.span("send jobs", trace.SpanKindProducer, "messaging.operation.type=send", "messaging.batch.message_count=3")
		read := f.span("read jobs", trace.SpanKindClient, "messaging.operation.type=receive", "messaging.batch.message_count=3")
		if len(read.Links) != 3 || read.Links[2].SpanContext.SpanID() != send.SpanContext.SpanID() {
			f.Errorf("the read span links to %v", read.Links)
		}
		f.span("set_visibility jobs", trace.SpanKindClient, "messaging.operation.type=settle")
		f.span("archive jobs", trace.SpanKindClient, "messaging.operation.type=settle")
		f.span("delete jobs", trace.SpanKindClient, "messaging.operation.type=settle", "messaging.batch.message_count=2", "error.type=stale_receipt")
		f.wantMetrics("messaging.client.", map[string]float64{
			"sent.messages send jobs":                      3,
			"consumed.messages read jobs":                  3,
			"operation.duration send jobs":                 0,
			"operation.duration read jobs":                 60,
			"operation.duration set_visibility jobs":       0,
			"operation.duration archive jobs":              0,
			"operation.duration delete jobs stale_receipt": 0,
		})
	})
}

func TestAPublishedTraceReachesEachSubscriber(t *testing.T) {
	run(t, nil, func(f *fixture) {
		names := []string{"audit", "billing"}
		for _, name := range names {
			_, err := f.client.Subscribe(f.Context(), queue.Subscription{Topic: "orders", Queue: name})
			f.ok(err)
		}
		f.ok(f.telemetry.Publish(f.Context(), f.client, "orders", queue.Outgoing{}))
		publish := f.span("publish orders", trace.SpanKindProducer, "messaging.operation.type=send")
		for _, name := range names {
			var got trace.TraceID
			f.consume(f.Context(), f.client.Queue(name), func(ctx context.Context, _ queue.Message) error {
				got = trace.SpanContextFromContext(ctx).TraceID()
				return nil
			})
			if got != publish.SpanContext.TraceID() {
				f.Errorf("%s is in trace %v", name, got)
			}
		}
	})
}

func TestAFailedSendIsCountedWithItsCause(t *testing.T) {
	run(t, nil, func(f *fixture) {
		if _, err := f.telemetry.Queue(f.client.Queue("missing")).Send(f.Context(), queue.Outgoing{}); !errors.Is(err, queue.ErrNoQueue) {
			f.Fatal(err)
		}
		if span := f.span("send missing", trace.SpanKindProducer, "messaging.operation.type=send", "error.type=no_queue"); span.Status.Code != codes.Error {
			f.Errorf("the status is %v", span.Status)
		}
		f.wantMetrics("messaging.client.sent.", map[string]float64{"messages send missing no_queue": 1})
	})
}

func TestAHandlersFailureEndsItsSpanAndReachesTheConsumer(t *testing.T) {
	for class, handler := range map[string]queue.Handler{
		"panic": func(context.Context, queue.Message) error { panic("boom") },
		"*errors.errorString": func(context.Context, queue.Message) error {
			return errors.New("boom\xff" + strings.Repeat("é", 1<<20))
		},
	} {
		run(t, nil, func(f *fixture) {
			_, err := f.plain.Send(f.Context(), queue.Outgoing{Headers: map[string]string{"traceparent": "garbled"}})
			f.ok(err)
			f.consume(f.Context(), f.plain, handler)
			span := f.span("process jobs", trace.SpanKindConsumer,
				"messaging.operation.type=process", "messaging.message.id=1", "oneq.message.read_count=1", "error.type="+class, "oneq.handler.action=retry")
			if text := span.Status.Description; span.Status.Code != codes.Error || len(text) > 2048 || !utf8.ValidString(text) || span.Parent.IsValid() {
				f.Errorf("%s: status %.50q, parent %v", class, text, span.Parent)
			}
			dead, err := f.client.Queue("jobs_dead").Peek(f.Context(), queue.PeekOptions{})
			if err != nil || len(dead) != 1 || !strings.Contains(dead[0].Failure.Error, "boom") {
				f.Errorf("%s: %d dead letters, %v", class, len(dead), err)
			}
		})
	}
}

func TestADuplicateIsCountedAndASnoozeIsNoFailure(t *testing.T) {
	run(t, nil, func(f *fixture) {
		_, err := f.telemetry.Queue(f.plain).SendKeyed(f.Context(), queue.Outgoing{Key: "k"}, queue.Outgoing{Key: "k"})
		f.ok(err)
		f.span("send jobs", trace.SpanKindProducer, "messaging.operation.type=send", "messaging.batch.message_count=2", "oneq.duplicate_count=1")
		snooze := f.telemetry.Middleware("jobs")(func(context.Context, queue.Message) error { return queue.Snooze(time.Minute) })
		if action, _ := queue.ActionOf(snooze(f.Context(), queue.Message{ID: 1})); action != queue.ActionSnooze {
			f.Errorf("the consumer is asked to %s", action)
		}
		span := f.span("process jobs", trace.SpanKindConsumer, "messaging.operation.type=process", "messaging.message.id=1", "oneq.message.read_count=0", "oneq.handler.action=snooze")
		if span.Status.Code != codes.Unset {
			f.Errorf("the span's status is %v", span.Status)
		}
	})
}

func TestTheTraceNeverTakesASendOverALimit(t *testing.T) {
	run(t, nil, func(f *fixture) {
		full := map[string]string{"k": strings.Repeat("v", limits.Headers-1)}
		_, err := f.traced.SendBatch(f.Context(), []queue.Outgoing{{Headers: full}, {}})
		f.ok(err)
		messages, err := f.plain.Read(f.Context(), queue.ReadOptions{Max: 2})
		f.ok(err)
		if !maps.Equal(messages[0].Headers, full) || messages[1].Headers["traceparent"] == "" {
			f.Errorf("the messages have %d and %d headers", len(messages[0].Headers), len(messages[1].Headers))
		}
		_, err = f.traced.SendBatch(f.Context(), slices.Repeat([]queue.Outgoing{{Body: make([]byte, limits.Body)}}, limits.BatchBytes/limits.Body))
		f.ok(err)
	})
}

func TestGaugesFollowTheStore(t *testing.T) {
	run(t, nil, func(f *fixture) {
		all, err := f.telemetry.Observe(f.client)
		f.ok(err)
		_, err = f.client.Create(f.Context(), "idle")
		f.ok(err)
		_, err = f.plain.SendBatch(f.Context(), []queue.Outgoing{{Delay: time.Hour, Group: "g"}, {Group: "g"}, {}, {Delay: time.Second}, {Delay: time.Second}, {Delay: time.Second}})
		f.ok(err)
		_, err = f.plain.Read(f.Context(), queue.ReadOptions{})
		f.ok(err)
		f.ok(f.plain.Pause(f.Context()))
		time.Sleep(5 * time.Second)
		want := map[string]float64{
			"messages idle visible": 0, "messages idle delayed": 0, "messages idle in_flight": 0, "sent_messages idle": 0, "oldest_visible_age idle": 0,
			"retrying_messages idle": 0, "blocked_messages idle": 0, "oldest_blocked_age idle": 0, "paused idle": 0,
		}
		idle := maps.Clone(want)
		maps.Copy(want, map[string]float64{
			"messages jobs visible": 3, "messages jobs delayed": 2, "messages jobs in_flight": 1,
			"sent_messages jobs": 6, "oldest_visible_age jobs": 4, "oldest_age jobs": 5,
			"retrying_messages jobs": 0, "blocked_messages jobs": 1, "oldest_blocked_age jobs": 5, "paused jobs": 1,
		})
		f.wantMetrics("oneq.queue.", want)

		f.ok(all.Unregister())
		_, err = f.telemetry.Observe(f.client, "idle", "not_yet_created")
		f.ok(err)
		f.wantMetrics("oneq.queue.", idle)

		f.ok(f.client.Close())
		if err := f.reader.Collect(f.Context(), &metricdata.ResourceMetrics{}); !errors.Is(err, queue.ErrClosed) {
			f.Errorf("collecting from a closed client: %v", err)
		}
	})
}
