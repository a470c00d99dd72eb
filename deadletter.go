package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/engine/deadletter"
)

// Failure says why a message is a dead letter.
type Failure struct {
	// Queue and ID are where the message was, and what it was called there.
	Queue string
	ID    int64
	// Attempts counts the times that a handler was given it.
	Attempts int
	// Error is the last error's text, made valid UTF-8 and cut to 8 KiB.
	Error string
	// FailedAt is the consumer's clock.
	FailedAt time.Time
}

// DeadLetterName returns the queue to which a queue's dead letters go by
// default: its name and "_dead". A name that would be too long or not portable
// is shortened, with a hash to keep it apart from others.
func DeadLetterName(queue string) string { return deadletter.Name(queue) }

// RedriveOptions choose dead letters. The zero value is all of the queue's own.
type RedriveOptions struct {
	// DeadLetter names the dead-letter queue. Empty means [DeadLetterName].
	DeadLetter string
	// IDs, if there are any, are the only messages to bring back, by their IDs
	// in the dead-letter queue.
	IDs []int64
	// Progress, if set, is called with the count so far.
	Progress func(moved int64)
}

// Redrive brings dead letters back into the queue as new messages, with no read
// count or failure record, and returns how many. Each keeps its deadline, joins the tail
// of its group, and takes its key again if that is free. Redrive leaves those that came from
// other queues and those that a reader holds. An ID that names no such message
// is an [ErrInvalid], and then none is moved.
func (q *Queue) Redrive(ctx context.Context, opts RedriveOptions) (int64, error) {
	return deadletter.Redrive(ctx, &q.engine, deadletter.RedriveOptions(opts))
}
