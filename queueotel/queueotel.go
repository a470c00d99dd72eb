// Package queueotel reports a program's use of queues to OpenTelemetry, under
// its conventions for messaging.
//
// [Telemetry.Queue] and [Telemetry.Publish] trace and count calls, and put the trace
// in the headers of each message that they send. [Telemetry.Middleware] continues that
// trace in a consumer, in any process. [Telemetry.Observe] reports the queues' own
// metrics. docs/guide/telemetry.md lists the spans and instruments.
package queueotel

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/oneq-go/queue/queueotel"

// Options say where telemetry goes. The zero value uses the global providers.
type Options struct {
	// TracerProvider defaults to otel.GetTracerProvider().
	TracerProvider trace.TracerProvider
	// MeterProvider defaults to otel.GetMeterProvider().
	MeterProvider metric.MeterProvider
	// Propagator writes and reads the headers that carry a trace. It defaults to the
	// global propagator if that is set when New runs, and otherwise to W3C Trace
	// Context.
	Propagator propagation.TextMapPropagator
}

// Telemetry instruments queues and consumers. One serves a whole program, and is
// safe for concurrent use.
type Telemetry struct {
	tracer     trace.Tracer
	meter      metric.Meter
	propagator propagation.TextMapPropagator

	sent, consumed                     metric.Int64Counter
	operationDuration, processDuration metric.Float64Histogram
}

// New returns a Telemetry. It fails only if the meter refuses an instrument.
func New(options Options) (*Telemetry, error) {
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	if options.MeterProvider == nil {
		options.MeterProvider = otel.GetMeterProvider()
	}
	if options.Propagator == nil {
		// The global propagator does nothing until it is set, which would disconnect every
		// consumer's span from its sender's.
		if options.Propagator = otel.GetTextMapPropagator(); len(options.Propagator.Fields()) == 0 {
			options.Propagator = propagation.TraceContext{}
		}
	}
	meter := options.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	// Use the buckets that the semantic conventions advise for seconds. The SDK's
	// default buckets are for milliseconds.
	buckets := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	sent, sentErr := messagingconv.NewClientSentMessages(meter)
	consumed, consumedErr := messagingconv.NewClientConsumedMessages(meter)
	operation, operationErr := messagingconv.NewClientOperationDuration(meter, buckets)
	process, processErr := messagingconv.NewProcessDuration(meter, buckets)
	if err := errors.Join(sentErr, consumedErr, operationErr, processErr); err != nil {
		return nil, fmt.Errorf("queueotel: %w", err)
	}
	return &Telemetry{
		tracer:            options.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		meter:             meter,
		propagator:        options.Propagator,
		sent:              sent.Inst(),
		consumed:          consumed.Inst(),
		operationDuration: operation.Inst(),
		processDuration:   process.Inst(),
	}, nil
}
