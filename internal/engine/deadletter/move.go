package deadletter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/limits"
)

// Name returns the name of a queue's default dead-letter queue.
func Name(queue string) string {
	if name := queue + "_dead"; limits.Portable(name) {
		return name
	}
	stem := strings.Map(func(r rune) rune {
		if limits.Portable(string(r)) {
			return r
		}
		return '_'
	}, strings.ToLower(queue))
	sum := sha256.Sum256([]byte(queue))
	suffix := fmt.Sprintf("_%x_dead", sum[:5])
	return stem[:min(len(stem), limits.Name-len(suffix))] + suffix
}

// QueueOf returns q's dead-letter queue, given the name that the caller chose, which may be empty.
func QueueOf(q *engine.Queue, name string) (*engine.Queue, error) {
	name = cmp.Or(name, Name(q.Name))
	if name == q.Name {
		return nil, fmt.Errorf("%w: queue %q cannot be its own dead-letter queue", driver.ErrInvalid, name)
	}
	dead := q.Queue(name)
	return &dead, engine.CheckPortable("dead-letter queue", name)
}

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
