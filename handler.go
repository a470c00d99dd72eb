package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/engine/consumer"
)

// Handler processes one delivery for [Queue.Consume]. Returning nil settles the
// message. An error or a panic has it tried again after a backoff; [Permanent],
// [RetryAfter] and [Halt] ask for something else.
//
// The context ends if the lease is lost, with [ErrStaleReceipt] as its cause,
// and in the second stage of stopping.
type Handler func(ctx context.Context, msg Message) error

// Middleware wraps a handler.
type Middleware func(Handler) Handler

// Permanent marks an error that another try would not mend. The message goes to
// dead letters at once.
func Permanent(err error) error { return &consumer.ActionError{Action: consumer.GiveUp, Err: err} }

// RetryAfter marks an error so that the message is tried again in d, in place of
// the backoff. The try still counts toward MaxAttempts.
func RetryAfter(d time.Duration, err error) error {
	return &consumer.ActionError{Action: consumer.RetryAfter, Err: err, After: d}
}

// Halt marks an error that is the consumer's and not the message's, such as a
// missing program. The message is released with no attempt counted, and Consume
// stops and returns the error.
func Halt(err error) error { return &consumer.ActionError{Action: consumer.Halt, Err: err} }
