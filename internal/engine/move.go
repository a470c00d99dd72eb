package engine

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// MoveBatch is messages that are to leave one queue, and what they become in another.
type MoveBatch struct {
	leases []driver.Lease
	msgs   []driver.Outgoing
	// Copied says that an earlier try stored the copies, so that the next need only delete.
	Copied bool
	// NewIDs are the messages' IDs in the other queue, once they are there. It stays
	// nil if the driver's Move does not report them.
	NewIDs []int64
	// Held says for each message whether its lease held, after a Move that succeeded.
	Held []bool
}

// Add appends a message, by its lease, and its replacement.
func (b *MoveBatch) Add(l driver.Lease, m driver.Outgoing) {
	b.leases, b.msgs = append(b.leases, l), append(b.msgs, m)
}

// Move takes a batch to another queue, and counts the messages whose leases held. If the
// move is atomic, it does not wait for a lock, and may fail with a [*driver.LockedError].
// If it is not, a message is deleted only once its copy is durable, so an interruption
// leaves both.
func (q *Queue) Move(ctx context.Context, to *Queue, b *MoveBatch) (moved int64, err error) {
	if len(b.leases) == 0 {
		return 0, nil
	}
	if q.MovesAtomically(to) {
		b.Held, err = q.moveAtomically(ctx, to, b)
	} else {
		b.Held, err = q.copyThenDelete(ctx, to, b)
	}
	return countHeld(b.Held), err
}

func countHeld(held []bool) (n int64) {
	for _, ok := range held {
		if ok {
			n++
		}
	}
	return n
}

func (q *Queue) moveAtomically(ctx context.Context, to *Queue, b *MoveBatch) ([]bool, error) {
	return CallOutsideTx(ctx, q, fmt.Sprintf("move to %q", to.Name), func() ([]bool, error) {
		res, err := q.driver.Move(ctx, driver.MoveRequest{Queue: q.Name, Leases: b.leases, To: to.Name, Messages: b.msgs, NoWait: q.noWait()})
		if err != nil {
			return nil, err
		}
		if len(res.Held) != len(b.leases) {
			return nil, wrongCount(len(res.Held), len(b.leases))
		}
		b.NewIDs = res.IDs
		q.waiting.Wake(to.Name, len(b.msgs))
		q.wakeForPromotion(q.Name)
		return res.Held, nil
	})
}
