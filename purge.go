package queue

import (
	"context"
	"time"
)

// Purge removes every message, hidden ones too, and returns how many. It frees every
// key, and leaves the archive, the total, the settings and the schedules alone.
func (q *Queue) Purge(ctx context.Context) (int64, error) { return q.engine.Purge(ctx) }

// PruneArchive removes the messages that were archived at least olderThan ago,
// and returns how many. Zero empties the archive.
func (q *Queue) PruneArchive(ctx context.Context, olderThan time.Duration) (int64, error) {
	return q.engine.PruneArchive(ctx, olderThan)
}
