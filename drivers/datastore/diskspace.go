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

// As a disk fills, calls are refused in the reverse order of their use for
// draining it. Send and Publish leave the store's whole reserve. Archive and Move,
// which copy a message before its space is freed, leave half. The log leaves
// headWriteBytes, so that Purge and Drop are the last to fail.
const (
	headWriteBytes = 1 << 20
	// indexEntryBytes is about the most that a message adds to an index record.
	indexEntryBytes = 24
	// reclaimTries bounds how often one call frees space that other calls then take.
	reclaimTries = 8
)

// diskSpace is unlimited for a store that does not know its disk.
func (e *engine) diskSpace() diskstore.DiskSpace {
	if e.disk == nil {
		return diskstore.DiskSpace{Free: math.MaxInt64}
	}
	return e.disk.DiskSpace()
}

// freeAfterCheckpoint returns what will be free once the backlog is written. It needs mu.
func (e *engine) freeAfterCheckpoint() int64 {
	return e.diskSpace().Free - int64(e.unwritten.bytes+indexEntryBytes*e.unwritten.messages)
}

func framesBound(msgs []driver.Outgoing) int {
	size := 0
	for i := range msgs {
		size += format.FrameBound(&msgs[i])
	}
	return size
}

// checkSpaceForSend must precede the adding of new messages of this total size.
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

// checkSpaceForCopies follows the archiving or moving of messages.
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

// reclaim frees the space of the messages that are gone, and reports whether
// there is more than before.
func (e *engine) reclaim(ctx context.Context) (gained bool) {
	spare := func() int64 {
		e.mu.Lock()
		defer e.mu.Unlock()
		return e.freeAfterCheckpoint()
	}
	before := spare()
	err := e.runOnMaintainer(ctx, func() error { return e.checkpoint(checkpointOptions{}) })
	// What is already deleted may be the room that a failed checkpoint needs.
	if err = errors.Join(err, e.waitForGarbageDeletion(ctx), e.disk.Reclaim(ctx)); err != nil && ctx.Err() == nil && !errors.Is(err, errClosed) {
		e.warn("oneq: could not reclaim disk space", err)
	}
	return spare() > before
}
