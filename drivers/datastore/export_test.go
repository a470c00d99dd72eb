package datastore

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// Checkpoint forces in synced mode what Flush does in buffered mode.
func Checkpoint(ctx context.Context, d driver.Driver) error {
	e := d.(*engine)
	return e.runOnMaintainer(ctx, func() error { return e.checkpoint(checkpointOptions{}) })
}

// Waiting counts the calls that wait for the next log record.
func Waiting(d driver.Driver) int {
	e := d.(*engine)
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.pending)
}

// NewerHead returns a head with the next format version.
func NewerHead() []byte {
	return format.EndChunk(format.AppendUints(append(format.BeginChunk(nil), format.HeadMagic...), format.VersionExtended+1), 0)
}

// SpendIDs uses up all but left of the IDs that the head has reserved for a queue,
// as a million messages that were never written would.
func SpendIDs(d driver.Driver, queue string, left int64) {
	e := d.(*engine)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queues[queue].LastID = e.queues[queue].maxReservedID - left
}
