package consumer

import (
	"errors"
	"time"
)

// HandlerAction is what a handler asks for in place of the usual retry. Its text is the
// message of an ActionError that wraps no error.
type HandlerAction string

// The actions behind Permanent, RetryAfter, Snooze and Halt in package queue.
const (
	GiveUp     HandlerAction = "the handler gave up"
	RetryAfter HandlerAction = "the handler asked to try later"
	Snooze     HandlerAction = "the handler snoozed the message"
	Halt       HandlerAction = "the handler stopped the consumer"
)

// ActionError is a handler's error, with the action that the handler asks for.
type ActionError struct {
	Action HandlerAction
	Err    error
	// After is the pause for RetryAfter and Snooze.
	After time.Duration
}

func (e *ActionError) Error() string {
	if e.Err == nil {
		return string(e.Action)
	}
	return e.Err.Error()
}

func (e *ActionError) Unwrap() error { return e.Err }

// ActionIn returns the ActionError that err wraps, or nil.
func ActionIn(err error) *ActionError {
	// If err is a nil pointer, its Unwrap may panic. That counts as an ordinary failure.
	defer func() { _ = recover() }()
	action, _ := errors.AsType[*ActionError](err)
	return action
}
