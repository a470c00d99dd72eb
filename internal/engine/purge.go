package engine

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// Purge removes every message of the queue, and returns how many.
func (q *Queue) Purge(ctx context.Context) (int64, error) {
	return CallOutsideTx(ctx, q, "purge", func() (int64, error) {
		res, err := q.driver.Purge(ctx, driver.PurgeRequest{Queue: q.Name})
		return res.Removed, err
	})
}

// PruneArchive removes the messages that were archived at least olderThan ago, and returns how many.
func (q *Queue) PruneArchive(ctx context.Context, olderThan time.Duration) (int64, error) {
	return CallOutsideTx(ctx, q, "prune archive", func() (int64, error) {
		olderThan, err := limits.CheckDuration("age", olderThan)
		if err != nil {
			return 0, err
		}
		res, err := q.driver.PruneArchive(ctx, driver.PruneArchiveRequest{Queue: q.Name, OlderThan: olderThan})
		return res.Removed, err
	})
}
