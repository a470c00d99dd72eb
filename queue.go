package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/consumer"
	"github.com/oneq-go/queue/internal/limits"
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
	engine engine.Queue
	// salt is a hash of the name. It is mixed into receipts, so that they are stale on any other queue.
	salt uint64
}

// Name returns the queue's name.
func (q *Queue) Name() string { return q.engine.Name }

// Send stores a message and returns its ID. Once it returns nil, the message
// survives a crash. After an error the message may have been stored, unless the
// error is [ErrNotStored], [ErrInvalid], [ErrTooLarge], [ErrNoQueue], [ErrNeedsMigration] or
// [ErrClosed].
func (q *Queue) Send(ctx context.Context, msg Outgoing) (int64, error) {
	ids, err := q.SendBatch(ctx, []Outgoing{msg})
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// SendBatch stores up to 10,000 messages, all or none, and returns their IDs.
func (q *Queue) SendBatch(ctx context.Context, msgs []Outgoing) ([]int64, error) {
	res, err := engine.Send(ctx, &q.engine, msgs)
	return res.IDs, err
}

// ReadOptions shape a Read. The zero value reads one message, hides it for 30
// seconds and does not wait.
type ReadOptions struct {
	// Visibility is how long the messages stay hidden. Zero means 30 seconds.
	Visibility time.Duration
	// Max is the most messages to return, up to 10,000. Zero means one. A Read
	// stops short of it once the bodies reach 64 MiB.
	Max int
	// Wait is how long to wait if there is no message, and may be any length. The
	// Read returns as soon as it has one.
	Wait time.Duration
}

// Read returns visible messages, most urgent and then oldest first, and hides
// them for the visibility time. Each comes back by itself unless it is deleted
// or archived. Nothing to read is an empty result and a nil error, and so is a
// queue that is paused or at its rate limit.
func (q *Queue) Read(ctx context.Context, opts ReadOptions) ([]Message, error) {
	claimed, err := q.engine.Read(ctx, engine.ReadOptions(opts))
	if len(claimed) == 0 {
		return nil, err
	}
	msgs, queueTTL := make([]Message, len(claimed)), q.engine.KnownTTL()
	for i := range claimed {
		msgs[i] = q.leased(&claimed[i], queueTTL)
	}
	return msgs, nil
}

// Delete removes messages for good. A receipt holds until its message is read
// again or is gone, even past the visibility time. The receipts that hold take
// effect, and a [*StaleError] names the others.
func (q *Queue) Delete(ctx context.Context, receipts ...Receipt) error {
	return q.settle(ctx, engine.Delete, 0, receipts)
}

// Archive moves messages to the queue's archive, where [Queue.Peek] finds them.
// It treats receipts as [Queue.Delete] does.
func (q *Queue) Archive(ctx context.Context, receipts ...Receipt) error {
	return q.settle(ctx, engine.Archive, 0, receipts)
}

// SetVisibility hides messages for d from now: to extend a lease, to retry
// later, or with zero to release them. The receipts stay good. It treats stale
// ones as [Queue.Delete] does.
func (q *Queue) SetVisibility(ctx context.Context, d time.Duration, receipts ...Receipt) error {
	return q.settle(ctx, engine.SetVisibility, d, receipts)
}

// settle turns receipts into leases for the engine, and the leases that did not hold into a StaleError.
func (q *Queue) settle(ctx context.Context, action engine.Action, visibility time.Duration, receipts []Receipt) error {
	visibility, err := limits.CheckDuration("visibility", visibility)
	if err = cmp.Or(err, checkReceipts(receipts)); err != nil {
		// Go through Call, so that a closed client or an ended context is reported first.
		_, err = engine.Call(ctx, &q.engine, string(action), func() (struct{}, error) { return struct{}{}, err })
		return err
	}
	leases := make([]driver.Lease, len(receipts))
	for i, r := range receipts {
		leases[i] = q.leaseOf(r)
	}
	held, err := q.engine.Settle(ctx, engine.Settlement{Action: action, Visibility: visibility}, leases)
	if err != nil {
		return err
	}
	if q.engine.InTx() {
		consumer.NoteSettledInTx(ctx, q.Name(), leases, held)
	}
	if stale := staleAmong(receipts, held); stale != nil {
		return q.engine.WrapError(string(action), &StaleError{Receipts: stale})
	}
	return nil
}
