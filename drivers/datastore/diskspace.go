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
// headRoom, so that Purge and Drop are the last to fail.
const (
	headRoom = 1 << 20
	// indexEntryBytes is about the most that a message adds to an index record.
	indexEntryBytes = 24
	// reclaimTries bounds how often one call frees space that other calls then take.
	reclaimTries = 8
)

// room is unlimited for a store that does not know its disk.
func (e *engine) room() diskstore.Room {
	if e.disk == nil {
		return diskstore.Room{Free: math.MaxInt64}
	}
	return e.disk.Room()
}

// spare returns what will be free once the backlog is written. It needs mu.
func (e *engine) spare() int64 {
	return e.room().Free - int64(e.backlog.bytes+indexEntryBytes*e.backlog.messages)
}

func framesBound(msgs []driver.Outgoing) int {
	size := 0
	for i := range msgs {
		size += format.FrameBound(&msgs[i])
	}
	return size
}

// checkNewMessages must precede the adding of new messages of this total size.
func (c *change) checkNewMessages(size int) error {
	if !c.e.Buffered {
		size *= 2 // The log has a copy until the next checkpoint is complete.
	}
	reserve := c.e.room().Reserve
	if short := reserve + int64(size+len(c.log)) - c.e.spare(); short > 0 {
		return fmt.Errorf("%w: the disk is %d MiB short, as %d MiB are kept for draining the queues: consume or purge messages, prune archives or free space",
			diskstore.ErrFull, short>>20+1, reserve>>20)
	}
	return nil
}

// checkCopies follows the archiving or moving of messages.
func (c *change) checkCopies() error {
	if short := c.e.room().Reserve/2 + int64(len(c.log)) - c.e.spare(); short > 0 {
		return fmt.Errorf("%w: the disk is %d MiB short for copies of these messages: settle fewer at once, delete messages, prune archives or free space",
			diskstore.ErrFull, short>>20+1)
	}
	return nil
}

func (e *engine) checkLog(size int) error {
	if short := int64(size) + headRoom - e.room().Free; short > 0 {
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
		return e.spare()
	}
	before := spare()
	err := e.maintain(ctx, func() error { return e.checkpoint(checkpointGoal{}) })
	// What is already deleted may be the room that a failed checkpoint needs.
	if err = errors.Join(err, e.finishSweep(ctx), e.disk.Reclaim(ctx)); err != nil && ctx.Err() == nil && !errors.Is(err, errClosed) {
		e.warn("oneq: could not reclaim disk space", err)
	}
	return spare() > before
}
