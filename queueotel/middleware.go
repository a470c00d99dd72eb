package queueotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/oneq-go/queue"
)

const (
	readCountKey = attribute.Key("oneq.message.read_count")
	actionKey    = attribute.Key("oneq.handler.action")
)

var errPanic = errors.New("the handler panicked")

// Middleware runs each message's handler under a span that continues the trace
// of its sender, and counts the message as consumed from the named queue. Put it
// first in [queue.ConsumeOptions], so that the other middleware is in the span.
func (t *Telemetry) Middleware(queueName string) queue.Middleware {
	return func(next queue.Handler) queue.Handler {
		return func(ctx context.Context, m queue.Message) (err error) {
			options := []trace.SpanStartOption{trace.WithAttributes(messageID(m.ID), readCountKey.Int(m.ReadCount))}
			if origin := t.origin(m); origin.IsValid() {
				options = append(options, trace.WithLinks(trace.Link{SpanContext: origin}))
				// The sender's span becomes the parent, so record the span that is already in
				// ctx as a link.
				if ambient := trace.LinkFromContext(ctx); ambient.SpanContext.IsValid() {
					options = append(options, trace.WithLinks(ambient))
				}
			}
			o := operation{name: "process", class: semconv.MessagingOperationTypeProcess, kind: trace.SpanKindConsumer, destination: queueName, duration: t.processDuration}
			ctx = t.begin(t.propagator.Extract(ctx, propagation.MapCarrier(m.Headers)), &o, options...)
			t.consumed.Add(ctx, 1, metric.WithAttributes(o.attributes()...))
			// If the handler panics, err keeps this value and the span records it. The panic
			// is not recovered, so the consumer still gets its stack.
			err = errPanic
			defer func() {
				action, _ := queue.ActionOf(err)
				o.span.SetAttributes(actionKey.String(string(action)))
				if action == queue.ActionSnooze {
					o.end(ctx, nil) // A snooze is no failure.
				} else {
					o.end(ctx, err)
				}
			}()
			return next(ctx, m)
		}
	}
}
