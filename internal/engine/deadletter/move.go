package deadletter

import (
	"context"
	"errors"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// Move takes one leased message, the only one in the batch, to a dead-letter queue, which
// it creates if need be. After a failure it can be called again with the same batch.
func Move(ctx context.Context, q, dead *engine.Queue, lease driver.Lease, b *engine.MoveBatch) error {
	confirmLease := func() error {
		return q.TrySettle(ctx, engine.Settlement{Action: engine.SetVisibility, Visibility: engine.DefaultVisibility}, lease)
	}
	if !q.MovesAtomically(dead) && !b.Copied {
		// The copy is stored before the delete checks the lease, so check the lease first.
		if err := confirmLease(); err != nil {
			return err
		}
	}
	moved, err := q.Move(ctx, dead, b)
	if errors.Is(err, driver.ErrNoQueue) {
		// The missing queue may be the message's own, and then no dead-letter queue is needed.
		if err := confirmLease(); err != nil {
			return err
		}
		if err := q.Create(ctx, driver.CreateRequest{Queue: dead.Name}); err != nil {
			return err
		}
		moved, err = q.Move(ctx, dead, b)
	}
	if err == nil && moved == 0 {
		return engine.ErrStaleReceipt
	}
	return err
}
