package queue

import (
	"context"
	"errors"
	"time"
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
func Permanent(err error) error { return &verdict{kind: permanent, err: err} }

// RetryAfter marks an error so that the message is tried again in d, in place of
// the backoff. The try still counts toward MaxAttempts.
func RetryAfter(d time.Duration, err error) error {
	return &verdict{kind: retryAfter, err: err, after: d}
}

// Halt marks an error that is the consumer's and not the message's, such as a
// missing program. The message is released with no attempt counted, and Consume
// stops and returns the error.
func Halt(err error) error { return &verdict{kind: halt, err: err} }

// verdict is an error with the handler's word on what to do about it.
type verdict struct {
	kind  verdictKind
	err   error
	after time.Duration
}

// verdictKind is also the text of a verdict that has no error.
type verdictKind string

const (
	permanent  verdictKind = "the handler gave up"
	retryAfter verdictKind = "the handler asked to try later"
	halt       verdictKind = "the handler stopped the consumer"
)

// verdictIn returns the verdict that err wraps, or nil.
func verdictIn(err error) *verdict {
	// The Unwrap of a nil pointer may panic. That is an ordinary failure too.
	defer func() { _ = recover() }()
	v, _ := errors.AsType[*verdict](err)
	return v
}

func (v *verdict) Error() string {
	if v.err == nil {
		return string(v.kind)
	}
	return v.err.Error()
}

func (v *verdict) Unwrap() error { return v.err }
