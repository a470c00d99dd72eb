package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/oneq-go/queue/driver"
)

// This file holds what the engine does for each of driver.Features, with the ability and
// without it. No other file looks at the features.

// Logger gets the failures of background work.
func (e *Engine) Logger() *slog.Logger { return cmp.Or(e.features.Logger, slog.Default()) }

// batches reports whether the driver gains from having concurrent calls batched.
func (e *Engine) batches() bool { return !e.features.Ungrouped }

// canWatch reports whether the driver has wake-ups. Without them, waiting Reads only poll.
func (e *Engine) canWatch() bool { return e.features.Watch }

// noWait is the NoWait of a request outside a transaction. Without it the driver waits for a
// lock, and the other calls in its batch wait too.
func (e *Engine) noWait() bool { return e.features.NoWait }

// lockTimeout is how long to retry a call that meets a lock. Zero is no limit.
func (e *Engine) lockTimeout() time.Duration { return e.features.LockTimeout }

// HasTopics reports whether the driver has topics. There is no fallback.
func (e *Engine) HasTopics() bool { return e.features.Topics }

// RequireTopics returns an ErrUnsupported if the driver has no topics.
func (e *Engine) RequireTopics() error {
	if !e.HasTopics() {
		return fmt.Errorf("%w: this driver has no topics", errors.ErrUnsupported)
	}
	return nil
}

func (e *Engine) requireTxSupport() error {
	if !e.features.Tx {
		return fmt.Errorf("%w: this driver cannot join a transaction", errors.ErrUnsupported)
	}
	return nil
}

// maxForeignName is the most bytes in the name of a queue that another program made.
const maxForeignName = 255

// checkQueueName refuses a name that no queue in the store can have. The error is both
// ErrInvalid and ErrNoQueue. A store that takes foreign names ends in the same two errors
// for a name that is not portable, once it has failed to find the queue.
func (e *Engine) checkQueueName(name string) error {
	if e.features.ForeignNames && name != "" && len(name) <= maxForeignName && isText(name) {
		return nil
	}
	if err := CheckPortable("queue", name); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrNoQueue, err)
	}
	return nil
}

// Ping checks the store's health, or if the driver cannot, that it can list the queues.
func (s Session) Ping(ctx context.Context) error {
	_, err := callStore(ctx, s, "ping", func() (driver.CheckHealthResult, error) {
		if s.features.CheckHealth {
			return s.driver.CheckHealth(ctx, driver.CheckHealthRequest{})
		}
		_, err := s.driver.List(ctx, driver.ListRequest{})
		return driver.CheckHealthResult{}, err
	})
	return err
}

// CheckUsable returns why this client can neither send to the queue nor create it. It
// changes nothing, and returns nil if the driver cannot tell.
func (q *Queue) CheckUsable(ctx context.Context) error {
	if !q.features.DryRun {
		return nil
	}
	_, err := Call(ctx, q, "check", func() (driver.CreateResult, error) {
		return q.driver.Create(ctx, driver.CreateRequest{Queue: q.Name, DryRun: true})
	})
	return err
}

// MovesAtomically reports whether Move to the other queue is one atomic step. Otherwise it
// sends copies and then deletes the originals.
func (q *Queue) MovesAtomically(to *Queue) bool { return q.Engine == to.Engine && q.features.Move }

// copyThenDelete is Move for a driver that has no atomic one, and between two stores.
func (q *Queue) copyThenDelete(ctx context.Context, to *Queue, b *MoveBatch) ([]bool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Stopping between the two steps would leave each message in both queues.
	ctx, cancel := WithGrace(ctx)
	defer cancel()
	_, err := CallOutsideTx(ctx, to, "send", func() (driver.FlushResult, error) {
		if !b.Copied {
			ids, err := to.submitSend(ctx, destination{name: to.Name}, b.msgs)
			if err != nil {
				return driver.FlushResult{}, err
			}
			b.Copied, b.NewIDs = true, ids
		}
		return to.driver.Flush(ctx, driver.FlushRequest{})
	})
	if err != nil {
		return nil, err
	}
	return q.Settle(ctx, Settlement{Action: Delete}, b.leases)
}
