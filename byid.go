package queue

import (
	"context"
	"time"
)

// Get returns the message with this ID, from the queue or its archive, or [ErrNoMessage]. It
// changes nothing, and the message has no receipt.
func (q *Queue) Get(ctx context.Context, id int64) (Message, error) {
	m, err := q.engine.Get(ctx, id)
	if err != nil {
		return Message{}, err
	}
	return q.peeked(m)[0], nil
}

// Cancel removes up to 10,000 messages from the queue for good, whatever their state, and
// returns how many there were. It leaves the archive alone. The context of a handler that
// has one ends at its next lease renewal, and the message's group waits until that lease has
// run out. After an error, the count still says how many were removed.
func (q *Queue) Cancel(ctx context.Context, ids ...int64) (int64, error) {
	return q.engine.Cancel(ctx, ids)
}

// Reschedule makes up to 10,000 messages due after d, or with zero now, and returns how many.
// It skips those that are running or not in the queue. It costs no attempt and moves no
// deadline, and a blocked message still waits for its turn.
func (q *Queue) Reschedule(ctx context.Context, d time.Duration, ids ...int64) (int64, error) {
	return q.engine.Reschedule(ctx, d, ids)
}

// Resend sends archived messages again as new ones, all or none, and returns their IDs. The
// archive keeps its copies. Each starts its TTL afresh, joins the tail of its group, and takes
// its key again if that is free. An ID that is not in the archive is an [ErrNoMessage].
func (q *Queue) Resend(ctx context.Context, ids ...int64) ([]int64, error) {
	return q.engine.Resend(ctx, ids)
}
