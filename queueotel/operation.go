package queueotel

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/oneq-go/queue"
)

// maxStatus limits the error text of a span, since a handler's error may be of any size.
const maxStatus = 1 << 10

var system = semconv.MessagingSystemNameKey.String("oneq")

// operation is one call, which becomes one span and one measured duration.
type operation struct {
	name string
	// class is the attribute messaging.operation.type of the semantic conventions.
	class       attribute.KeyValue
	kind        trace.SpanKind
	destination string
	duration    metric.Float64Histogram

	span  trace.Span
	began time.Time
}

func (o *operation) attributes() []attribute.KeyValue {
	return []attribute.KeyValue{system, semconv.MessagingOperationName(o.name), o.class, semconv.MessagingDestinationName(o.destination)}
}

func (t *Telemetry) begin(ctx context.Context, o *operation, options ...trace.SpanStartOption) context.Context {
	o.began = time.Now()
	options = append(options, trace.WithSpanKind(o.kind), trace.WithAttributes(o.attributes()...))
	ctx, o.span = t.tracer.Start(ctx, o.name+" "+o.destination, options...)
	return ctx
}

// end finishes the operation, and returns its attributes for a counter.
func (o *operation) end(ctx context.Context, err error) metric.MeasurementOption {
	attributes := o.attributes()
	if err != nil {
		class := errorType(err)
		attributes = append(attributes, class)
		o.span.SetAttributes(class)
		// Replace invalid UTF-8, since one invalid string makes an exporter reject a whole
		// batch of spans.
		text := err.Error()
		o.span.SetStatus(codes.Error, strings.ToValidUTF8(text[:min(len(text), maxStatus)], "\uFFFD"))
	}
	o.span.End()
	set := metric.WithAttributes(attributes...)
	o.duration.Record(ctx, time.Since(o.began).Seconds(), set)
	return set
}

var errorNames = []struct {
	err  error
	name string
}{
	{queue.ErrNoQueue, "no_queue"},
	{queue.ErrStaleReceipt, "stale_receipt"},
	{queue.ErrInvalid, "invalid"},
	{queue.ErrTooLarge, "too_large"},
	{queue.ErrClosed, "closed"},
	{queue.ErrNeedsMigration, "needs_migration"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "timeout"},
	{queue.ErrNotStored, "not_stored"},
	{errPanic, "panic"},
}

// errorType returns the attribute error.type. It keeps to a small set of values, since
// each value creates a time series.
func errorType(err error) attribute.KeyValue {
	for _, known := range errorNames {
		if errors.Is(err, known.err) {
			return semconv.ErrorTypeKey.String(known.name)
		}
	}
	return semconv.ErrorType(err)
}

func messageID(id int64) attribute.KeyValue {
	return semconv.MessagingMessageID(strconv.FormatInt(id, 10))
}
