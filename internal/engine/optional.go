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

// sendsInParallel reports whether two batches of small sends may run at once. Batches with keys or
// groups would often wait for each other's locks.
func (e *Engine) sendsInParallel(to destination) bool {
	return e.features.ParallelSends && !to.keyed && !to.grouped
}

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
func (e *Engine) RequireTopics() error { return Require(e.HasTopics(), "topics") }

// HasRecords reports whether the driver has records. Without them every queue has the default settings.
func (e *Engine) HasRecords() bool { return e.features.Records }

// HasKeys reports whether the driver has deduplication keys. There is no fallback.
func (e *Engine) HasKeys() bool { return e.features.Keys }

// HasGroups reports whether the driver has ordered groups. There is no fallback.
func (e *Engine) HasGroups() bool { return e.features.Groups }

// HasNotes reports whether the driver has notes, and all that comes with them.
func (e *Engine) HasNotes() bool { return e.features.Notes }

// Require returns an ErrUnsupported that names what the driver lacks, unless it has it.
func Require(has bool, what string) error {
	if !has {
		return fmt.Errorf("%w: this driver has no %s", errors.ErrUnsupported, what)
	}
	return nil
}

// withinFeatures leaves out of a settlement what the driver has not declared. Without notes
// an Unread cannot delay, so a snooze becomes a retry, which counts as an attempt.
func (e *Engine) withinFeatures(how Settlement) Settlement {
	if !e.features.Notes {
		if how.HasNote = false; how.Action == Unread && how.Visibility > 0 {
			how.Action = SetVisibility
		}
	}
	how.Peeked, how.HoldGroup = how.Peeked && e.features.Groups, how.HoldGroup && e.features.Groups
	return how
}

// peekOne returns a page that starts with the message of this ID, if there is one.
func (q *Queue) peekOne(ctx context.Context, id int64, archived bool) (driver.PeekResult, error) {
	if err := Require(!q.inTx || q.features.PeekExact, "lookup by ID in a transaction"); err != nil {
		return driver.PeekResult{}, err
	}
	return q.driver.Peek(ctx, driver.PeekRequest{Queue: q.Name, Archived: archived, After: max(id, 1) - 1, Max: 1, Exact: q.features.PeekExact, Tx: q.tx})
}

// ArchiveSize counts the archived messages, by reading them all if the driver cannot count.
func (q *Queue) ArchiveSize(ctx context.Context) (int64, error) {
	return CallOutsideTx(ctx, q, "archive size", func() (n int64, _ error) {
		if q.features.CountArchive {
			res, err := q.driver.Metrics(ctx, driver.MetricsRequest{Queue: q.Name, Archived: true})
			return res.Archived, err
		}
		for req := (driver.PeekRequest{Queue: q.Name, Archived: true, Max: 1000}); ; {
			res, err := q.driver.Peek(ctx, req)
			if err != nil || len(res.Messages) == 0 {
				return n, err
			}
			n, req.After = n+int64(len(res.Messages)), res.Messages[len(res.Messages)-1].ID
		}
	})
}

// Migrate applies the store's migrations, and returns the names of those that were new.
func (s Session) Migrate(ctx context.Context, req driver.MigrateRequest) ([]string, error) {
	return callStore(ctx, s, "migrate", func() ([]string, error) {
		switch {
		case s.features.Migrate:
			res, err := s.driver.Migrate(ctx, req)
			return res.Applied, err
		case req.Grant != "":
			return nil, fmt.Errorf("%w: this store has no roles, so nothing can be granted to %.64q", driver.ErrInvalid, req.Grant)
		}
		return nil, nil
	})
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
			res, err := to.send(ctx, destination{name: to.Name, copies: true}, b.msgs)
			if err != nil {
				return driver.FlushResult{}, err
			}
			b.Copied, b.NewIDs = true, res.IDs
		}
		return to.driver.Flush(ctx, driver.FlushRequest{})
	})
	if err != nil {
		return nil, err
	}
	return q.Settle(ctx, Settlement{Action: Delete}, b.leases)
}
