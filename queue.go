package queue

import (
	"context"
	"time"
)

// Interface is the five core calls, for your own code to accept. [*Queue]
// implements it, and it never grows. Code that needs more, such as [Queue.With]
// or [Queue.Consume], takes a *Queue.
type Interface interface {
	Send(ctx context.Context, msg Outgoing) (int64, error)
	Read(ctx context.Context, opts ReadOptions) ([]Message, error)
	Delete(ctx context.Context, receipts ...Receipt) error
	Archive(ctx context.Context, receipts ...Receipt) error
	Metrics(ctx context.Context) (Metrics, error)
}

var _ Interface = (*Queue)(nil)

// Queue is a handle on one queue, from [Client.Create] or [Client.Queue]. It is
// safe for concurrent use, and concurrent calls share round trips to the store.
type Queue struct {
	session
	name string
	// salt ties receipts to the queue's name.
	salt uint64
	// nameErr is why no store can hold a queue of this name.
	nameErr error
}

// Name returns the queue's name.
func (q *Queue) Name() string { return q.name }

// Send stores a message and returns its ID. Once it returns nil, the message
// survives a crash. After an error the message may have been stored, unless the
// error is [ErrNotStored], [ErrInvalid], [ErrTooLarge], [ErrNoQueue] or [ErrClosed].
func (q *Queue) Send(ctx context.Context, msg Outgoing) (int64, error) {
	ids, err := q.SendBatch(ctx, []Outgoing{msg})
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// SendBatch stores up to 10,000 messages, all or none, and returns their IDs.
func (q *Queue) SendBatch(ctx context.Context, msgs []Outgoing) ([]int64, error) {
	return call(ctx, q, "send", func() ([]int64, error) {
		checked, err := checkOutgoing(msgs)
		if err != nil {
			return nil, err
		}
		return q.send(ctx, target{name: q.name}, checked)
	})
}

// Read returns visible messages, most urgent and then oldest first, and hides
// them for the visibility time. Each comes back by itself unless it is deleted
// or archived. Nothing to read is an empty result and a nil error.
func (q *Queue) Read(ctx context.Context, opts ReadOptions) ([]Message, error) {
	return call(ctx, q, "read", func() ([]Message, error) {
		opts, err := opts.checked()
		if err != nil {
			return nil, err
		}
		if opts.Wait > 0 && !q.inTx {
			return q.await(ctx, opts.Wait, func() (readResult, error) { return q.read(ctx, opts) })
		}
		res, err := q.read(ctx, opts)
		return res.msgs, err
	})
}

// Delete removes messages for good. A receipt holds until its message is read
// again or is gone, even past the visibility time. The receipts that hold take
// effect, and a [*StaleError] names the others.
func (q *Queue) Delete(ctx context.Context, receipts ...Receipt) error {
	return q.settle(ctx, verbDelete, 0, receipts)
}

// Archive moves messages to the queue's archive, where [Queue.Peek] finds them.
// It treats receipts as [Queue.Delete] does.
func (q *Queue) Archive(ctx context.Context, receipts ...Receipt) error {
	return q.settle(ctx, verbArchive, 0, receipts)
}

// SetVisibility hides messages for d from now: to extend a lease, to retry
// later, or with zero to release them. The receipts stay good. It treats stale
// ones as [Queue.Delete] does.
func (q *Queue) SetVisibility(ctx context.Context, d time.Duration, receipts ...Receipt) error {
	return q.settle(ctx, verbSetVisibility, d, receipts)
}

// Metrics measures the queue. It blocks no sender or reader.
func (q *Queue) Metrics(ctx context.Context) (Metrics, error) {
	return callOutsideTx(ctx, q, "metrics", func() (Metrics, error) { return q.measure(ctx) })
}
