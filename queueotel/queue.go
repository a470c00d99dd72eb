package queueotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/oneq-go/queue"
)

// Queue wraps a [queue.Queue], and traces and counts its calls. Each method behaves
// like the [queue.Queue] method of the same name.
type Queue struct {
	t *Telemetry
	q *queue.Queue
}

var _ queue.Interface = (*Queue)(nil)

// Queue wraps q. It is cheap, so a handle from [queue.Queue.With] can be wrapped
// for each transaction.
func (t *Telemetry) Queue(q *queue.Queue) *Queue {
	return &Queue{t: t, q: q}
}

// Send sends a message with the trace in its headers. The caller's map is not changed.
func (q *Queue) Send(ctx context.Context, m queue.Outgoing) (id int64, err error) {
	err = q.t.produce(ctx, "send", q.q.Name(), []queue.Outgoing{m}, func(ctx context.Context, traced []queue.Outgoing) error {
		if id, err = q.q.Send(ctx, traced[0]); err == nil {
			trace.SpanFromContext(ctx).SetAttributes(messageID(id))
		}
		return err
	})
	return id, err
}

// SendBatch sends messages under one span, whose trace each of them carries.
func (q *Queue) SendBatch(ctx context.Context, messages []queue.Outgoing) (ids []int64, err error) {
	err = q.t.produce(ctx, "send", q.q.Name(), messages, func(ctx context.Context, traced []queue.Outgoing) error {
		trace.SpanFromContext(ctx).SetAttributes(semconv.MessagingBatchMessageCount(len(traced)))
		ids, err = q.q.SendBatch(ctx, traced)
		return err
	})
	return ids, err
}

// SendKeyed is SendBatch, and also records how many of the messages were duplicates.
func (q *Queue) SendKeyed(ctx context.Context, messages ...queue.Outgoing) (sent []queue.Sent, err error) {
	err = q.t.produce(ctx, "send", q.q.Name(), messages, func(ctx context.Context, traced []queue.Outgoing) error {
		sent, err = q.q.SendKeyed(ctx, traced...)
		duplicates := 0
		for _, s := range sent {
			if s.Duplicate {
				duplicates++
			}
		}
		trace.SpanFromContext(ctx).SetAttributes(append(batchSize(len(traced)), attribute.Int("oneq.duplicate_count", duplicates))...)
		return err
	})
	return sent, err
}

// Publish is [queue.Client.Publish] under one span, whose trace each message
// carries to every subscriber.
func (t *Telemetry) Publish(ctx context.Context, c *queue.Client, topic string, messages ...queue.Outgoing) error {
	return t.produce(ctx, "publish", topic, messages, func(ctx context.Context, traced []queue.Outgoing) error {
		trace.SpanFromContext(ctx).SetAttributes(batchSize(len(traced))...)
		return c.Publish(ctx, topic, traced...)
	})
}

func (t *Telemetry) produce(ctx context.Context, name, destination string, messages []queue.Outgoing, send func(context.Context, []queue.Outgoing) error) error {
	o := operation{name: name, class: semconv.MessagingOperationTypeSend, kind: trace.SpanKindProducer, destination: destination, duration: t.operationDuration}
	ctx = t.begin(ctx, &o)
	err := send(ctx, t.inject(ctx, messages))
	t.sent.Add(ctx, int64(len(messages)), o.end(ctx, err))
	return err
}

// Read reads messages, and records a span with a link to the span that sent each message.
func (q *Queue) Read(ctx context.Context, options queue.ReadOptions) ([]queue.Message, error) {
	o := q.client("read", semconv.MessagingOperationTypeReceive)
	ctx = q.t.begin(ctx, &o)
	messages, err := q.q.Read(ctx, options)
	if o.span.IsRecording() {
		o.span.SetAttributes(semconv.MessagingBatchMessageCount(len(messages)))
		for _, m := range messages {
			if origin := q.t.origin(m); origin.IsValid() {
				o.span.AddLink(trace.Link{SpanContext: origin, Attributes: []attribute.KeyValue{messageID(m.ID)}})
			}
		}
	}
	if attributes := o.end(ctx, err); len(messages) > 0 {
		q.t.consumed.Add(ctx, int64(len(messages)), attributes)
	}
	return messages, err
}

// Delete deletes messages, and records a span.
func (q *Queue) Delete(ctx context.Context, receipts ...queue.Receipt) error {
	return q.settle(ctx, "delete", receipts, q.q.Delete)
}

// Archive archives messages, and records a span.
func (q *Queue) Archive(ctx context.Context, receipts ...queue.Receipt) error {
	return q.settle(ctx, "archive", receipts, q.q.Archive)
}

// SetVisibility hides or releases messages, and records a span.
func (q *Queue) SetVisibility(ctx context.Context, d time.Duration, receipts ...queue.Receipt) error {
	return q.settle(ctx, "set_visibility", receipts, func(ctx context.Context, receipts ...queue.Receipt) error {
		return q.q.SetVisibility(ctx, d, receipts...)
	})
}

// Metrics returns the queue's metrics. It records no span, since it is not a messaging operation.
func (q *Queue) Metrics(ctx context.Context) (queue.Metrics, error) {
	return q.q.Metrics(ctx)
}

func (q *Queue) settle(ctx context.Context, name string, receipts []queue.Receipt, call func(context.Context, ...queue.Receipt) error) error {
	o := q.client(name, semconv.MessagingOperationTypeSettle)
	ctx = q.t.begin(ctx, &o, trace.WithAttributes(batchSize(len(receipts))...))
	err := call(ctx, receipts...)
	o.end(ctx, err)
	return err
}

func (q *Queue) client(name string, class attribute.KeyValue) operation {
	return operation{name: name, class: class, kind: trace.SpanKindClient, destination: q.q.Name(), duration: q.t.operationDuration}
}

// batchSize returns the batch count attribute, or nothing for a single message. The
// semantic conventions ask for that when one method takes either one message or many.
func batchSize(n int) []attribute.KeyValue {
	if n == 1 {
		return nil
	}
	return []attribute.KeyValue{semconv.MessagingBatchMessageCount(n)}
}
