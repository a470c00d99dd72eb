package datastore

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// As a disk fills, the calls that help least to drain it are refused first. Send and
// Publish must leave the store's whole reserve free. Archive and Move, which copy a
// message before its space is freed, must leave half. Log writes must leave
// headWriteBytes, so that Purge and Drop, which only write the head, fail last.
const (
	headWriteBytes = 1 << 20
	// indexEntryBytes is about the most that a message adds to an index record.
	indexEntryBytes = 24
	// reclaimTries limits how often one call reclaims space and retries. Other calls may
	// take the freed space each time.
	reclaimTries = 8
)

// diskSpace returns the store's free space, which counts as unlimited if the store cannot
// report it.
func (e *engine) diskSpace() diskstore.DiskSpace {
	if e.disk == nil {
		return diskstore.DiskSpace{Free: math.MaxInt64}
	}
	return e.disk.DiskSpace()
}

// freeAfterCheckpoint estimates the free disk space once the buffered messages are
// written. The caller must hold mu.
func (e *engine) freeAfterCheckpoint() int64 {
	return e.diskSpace().Free - int64(e.unwritten.bytes+e.unwritten.otherBytes+indexEntryBytes*e.unwritten.messages)
}

func framesBound(msgs []driver.Outgoing) int {
	size := 0
	for i := range msgs {
		size += format.FrameBound(&msgs[i])
	}
	return size
}

// checkSpaceForSend fails if new messages of this total size would use the reserve. Call
// it before adding them.
func (c *change) checkSpaceForSend(size int) error {
	if !c.e.Buffered {
		size *= 2 // The log has a copy until the next checkpoint is complete.
	}
	reserve := c.e.diskSpace().Reserve
	if short := reserve + int64(size+len(c.log)) - c.e.freeAfterCheckpoint(); short > 0 {
		return fmt.Errorf("%w: the disk is %d MiB short, as %d MiB are kept for draining the queues: consume or purge messages, prune archives or free space",
			diskstore.ErrFull, short>>20+1, reserve>>20)
	}
	return nil
}

// checkSpaceForCopies fails if less than half the reserve would be left. Call it after
// archiving or moving messages.
func (c *change) checkSpaceForCopies() error {
	if short := c.e.diskSpace().Reserve/2 + int64(len(c.log)) - c.e.freeAfterCheckpoint(); short > 0 {
		return fmt.Errorf("%w: the disk is %d MiB short for copies of these messages: settle fewer at once, delete messages, prune archives or free space",
			diskstore.ErrFull, short>>20+1)
	}
	return nil
}

func (e *engine) checkSpaceForLog(size int) error {
	if short := int64(size) + headWriteBytes - e.diskSpace().Free; short > 0 {
		return fmt.Errorf("%w: the disk is %d MiB short, and its reserve is used up: purge or drop a queue, or free space", diskstore.ErrFull, short>>20+1)
	}
	return nil
}

// reclaim frees the disk space of removed messages, and reports whether more space is free
// than before.
func (e *engine) reclaim(ctx context.Context) (gained bool) {
	spare := func() int64 {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.freeAfterCheckpoint()
	}
	before := spare()
	err := e.runOnMaintainer(ctx, func() error { return e.checkpoint(checkpointOptions{}) })
	// Reclaim even if the checkpoint failed: the space of records that are already deleted
	// may be what the checkpoint needs.
	if err = errors.Join(err, e.waitForGarbageDeletion(ctx), e.disk.Reclaim(ctx)); err != nil && ctx.Err() == nil && !errors.Is(err, errClosed) {
		e.warn("oneq: could not reclaim disk space", err)
	}
	return spare() > before
}
