package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/engine/consumer"
)

// Handler processes one delivery for [Queue.Consume]. Returning nil settles the
// message. An error or a panic has it tried again after a backoff; [Permanent],
// [RetryAfter], [Snooze] and [Halt] ask for something else.
//
// The context ends if the lease is lost, with [ErrStaleReceipt] as its cause, as after
// [Queue.Cancel]. It also ends after [ConsumeOptions.Timeout], and in the second stage of stopping.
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

// Snooze puts the message off for d. No attempt is counted, and its last error stays. Use
// it when the handler did not try, as when another service asks it to slow down.
func Snooze(d time.Duration) error { return &consumer.ActionError{Action: consumer.Snooze, After: d} }

// Halt marks an error that is the consumer's and not the message's, such as a
// missing program. The message is released with no attempt counted, and Consume
// stops and returns the error.
func Halt(err error) error { return &consumer.ActionError{Action: consumer.Halt, Err: err} }

// Action is what [Queue.Consume] does with a message once its handler has returned.
type Action string

// The actions, and what a handler returns to ask for each.
const (
	ActionSettle     Action = "settle"      // nil
	ActionRetry      Action = "retry"       // any error not below
	ActionRetryAfter Action = "retry_after" // [RetryAfter]
	ActionDeadLetter Action = "dead_letter" // [Permanent]
	ActionSnooze     Action = "snooze"      // [Snooze]
	ActionHalt       Action = "halt"        // [Halt]
)

// ActionOf returns what a handler's result asks for, and the delay of a [RetryAfter] or
// [Snooze]. It is for middleware, and for a handler's tests.
func ActionOf(err error) (Action, time.Duration) {
	asked := consumer.ActionIn(err)
	switch {
	case err == nil:
		return ActionSettle, 0
	case asked == nil:
		return ActionRetry, 0
	}
	return map[consumer.HandlerAction]Action{
		consumer.RetryAfter: ActionRetryAfter, consumer.GiveUp: ActionDeadLetter, consumer.Snooze: ActionSnooze, consumer.Halt: ActionHalt,
	}[asked.Action], asked.After
}
