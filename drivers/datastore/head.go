package datastore

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// reservedIDs is how many message IDs the head reserves for each queue in buffered mode.
// After a crash the queue continues above them, so the IDs of lost messages are never
// reused.
const reservedIDs = 1 << 20

// headEdit is a change that takes effect when the head is written. All its fields are
// optional, and its functions run while mu is held.
type headEdit struct {
	// edit changes the head, the stored record that lists the queues and their records,
	// before it is written. apply makes the same change in memory after the write succeeds.
	edit  func(*format.Head)
	apply func()
	// written are the new records that the head commits, and garbage are the records that
	// it makes obsolete.
	written, garbage []format.Record
	// last marks the final head, which Close writes.
	last bool
}

// writeHead writes and syncs both copies of the head. The caller must hold commitMu.
func (e *engine) writeHead(ctx context.Context, change headEdit) error {
	e.head.Serial++
	e.mu.Lock()
	h := &format.Head{HeadState: e.head, Unclean: e.Buffered && !change.last}
	h.NextRecord = e.nextRecord
	inUse := e.recordsInUse()
	for _, q := range e.queues {
		h.Queues = append(h.Queues, q.QueueHead)
	}
	if change.edit != nil {
		change.edit(h)
	}
	e.mu.Unlock()
	h.Live = format.NewRecordSet(format.AppendNumbers(inUse, change.written), format.AppendNumbers(nil, change.garbage))
	if h.Unclean {
		for i := range h.Queues {
			h.Queues[i].LastID += reservedIDs
		}
	}

	value := h.Encode()
	w := e.writer(ctx)
	for i := range uint64(format.HeadCopies) {
		w.Put(e.keys.Record(format.KindHead, i).Key, value)
	}
	err := w.Sync()
	e.writeFailed.Store(err != nil)
	if err != nil {
		e.head.NeedsRewrite = true
		return fmt.Errorf("write the head: %w", err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.head.NextRecord, e.head.NeedsRewrite = h.NextRecord, false
	e.garbage = append(e.garbage, change.garbage...)
	if change.apply != nil {
		change.apply()
	}
	for _, q := range h.Queues {
		e.queues[q.Name].maxReservedID = q.LastID
	}
	return nil
}

// recordsInUse returns the numbers of all records that the in-memory index depends on.
func (e *engine) recordsInUse() []uint64 {
	numbers := format.AppendNumbers(nil, e.logs)
	for _, q := range e.queues {
		for _, p := range q.pages {
			if p.segment != 0 {
				numbers = append(numbers, p.segment)
			}
			if p.index != 0 {
				numbers = append(numbers, p.index)
			}
		}
		for _, r := range q.archiveRecords {
			numbers = append(numbers, r.Number)
		}
		for _, r := range q.timedRecords {
			numbers = append(numbers, r.number)
		}
		for _, number := range q.named.stored {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// updateHead calls plan, and writes the head with the change that plan returns, if any.
// The change is durable on return in both modes. plan runs while mu is held, and may run
// after updateHead has returned because ctx ended.
func (e *engine) updateHead(ctx context.Context, plan func() (*headEdit, error)) error {
	return e.runOnMaintainer(ctx, func() error {
		e.commitMu.Lock()
		e.mu.Lock()
		change, err := plan()
		e.mu.Unlock()
		if err == nil && change == nil && e.head.NeedsRewrite {
			// There is nothing to change according to memory, but after a failed write the
			// store may differ. Rewrite the head so that the two agree.
			change = &headEdit{}
		}
		if err != nil || change == nil {
			e.commitMu.Unlock()
			return err
		}
		return e.writeHeadAndDeleteGarbage(*change)
	})
}
