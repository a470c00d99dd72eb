package queueotel

import (
	"context"
	"maps"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
)

// inject returns copies of the messages with ctx's trace in their headers. Telemetry
// must not make a send fail, so a message is left unchanged if the trace would exceed
// a size limit.
func (t *Telemetry) inject(ctx context.Context, messages []queue.Outgoing) []queue.Outgoing {
	carrier := propagation.MapCarrier{}
	t.propagator.Inject(ctx, carrier)
	if len(carrier) == 0 {
		return messages
	}
	extra, room := size(carrier), limits.BatchBytes
	for _, m := range messages {
		room -= len(m.Body) + size(m.Headers)
	}
	fields := t.propagator.Fields()
	traced := make([]queue.Outgoing, len(messages))
	for i, m := range messages {
		if extra <= min(room, limits.Headers-size(m.Headers)) {
			room -= extra
			headers := make(map[string]string, len(m.Headers)+len(carrier))
			maps.Copy(headers, m.Headers)
			// A forwarded message may carry an old trace. Remove its fields, so that they do
			// not mix with the new trace's.
			for _, field := range fields {
				delete(headers, field)
			}
			maps.Copy(headers, carrier)
			m.Headers = headers
		}
		traced[i] = m
	}
	return traced
}

func size(headers map[string]string) (n int) {
	for key, value := range headers {
		n += len(key) + len(value)
	}
	return n
}

// origin returns the context of the span that sent m. The result is not valid if m
// carries no trace.
func (t *Telemetry) origin(m queue.Message) trace.SpanContext {
	return trace.SpanContextFromContext(t.propagator.Extract(context.Background(), propagation.MapCarrier(m.Headers)))
}
