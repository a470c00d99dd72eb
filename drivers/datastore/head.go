package datastore

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// reservedIDs is how far ahead of a queue the head stays in buffered mode,
// so that a crash skips the IDs that it lost.
const reservedIDs = 1 << 20

// headEdit is a change that takes effect when a head is written. All its
// fields are optional, and its functions run under mu.
type headEdit struct {
	// edit makes the change in the head, and apply makes it in memory afterwards.
	edit  func(*format.Head)
	apply func()
	// The change commits the first of these, and does away with the second.
	written, garbage []format.Record
	// last says that no call will follow.
	last bool
}

// writeHead needs commitMu.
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

// recordsInUse returns the numbers of the records that memory rests on.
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
	}
	return numbers
}

// updateHead makes the change that plan returns, if any. It is durable at once in
// both modes. plan runs under mu, perhaps after amend has given up waiting.
func (e *engine) updateHead(ctx context.Context, plan func() (*headEdit, error)) error {
	return e.runOnMaintainer(ctx, func() error {
		e.commitMu.Lock()
		e.mu.Lock()
		change, err := plan()
		e.mu.Unlock()
		if err == nil && change == nil && e.head.NeedsRewrite {
			// The answer rests on memory, which the store must be made to match.
			change = &headEdit{}
		}
		if err != nil || change == nil {
			e.commitMu.Unlock()
			return err
		}
		return e.writeHeadAndDeleteGarbage(*change)
	})
}
