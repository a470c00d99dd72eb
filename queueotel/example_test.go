package queueotel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/queueotel"
)

func Example() {
	ctx := context.Background()
	spans := tracetest.NewSpanRecorder() // A real program has an exporter here.
	telemetry, err := queueotel.New(queueotel.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
	})
	if err != nil {
		log.Fatal(err)
	}
	c := queue.New(memory.New())
	emails, err := c.Create(ctx, "emails")
	if err != nil {
		log.Fatal(err)
	}

	if _, err := telemetry.Queue(emails).Send(ctx, queue.Outgoing{Body: []byte("hello")}); err != nil {
		log.Fatal(err)
	}
	err = emails.Consume(ctx, func(context.Context, queue.Message) error { return nil }, queue.ConsumeOptions{
		Middleware: []queue.Middleware{telemetry.Middleware(emails.Name())},
		UntilEmpty: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := c.Close(); err != nil {
		log.Fatal(err)
	}

	send, process := spans.Ended()[0], spans.Ended()[1]
	fmt.Printf("%q is the parent of %q: %v\n", send.Name(), process.Name(), process.Parent().SpanID() == send.SpanContext().SpanID())
	// Output: "send emails" is the parent of "process emails": true
}
