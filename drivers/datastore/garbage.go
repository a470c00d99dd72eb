package datastore

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	// deleteBatchRecords is how many records the maintainer deletes before it turns to
	// other work, so that a large Purge holds up no checkpoint or Create.
	deleteBatchRecords = 512

	deleteFailedMessage = "oneq: could not delete old records; trying again later"
)

// writeHeadAndDeleteGarbage needs commitMu, which it releases before it starts to delete
// the garbage. Only the maintainer calls it.
func (e *engine) writeHeadAndDeleteGarbage(change headEdit) error {
	err := e.writeHead(e.writeCtx, change)
	if err == nil {
		e.mu.Lock()
		e.deletable, e.garbage = append(e.deletable, e.garbage...), nil
		e.mu.Unlock()
	}
	e.commitMu.Unlock()
	if err == nil {
		e.deleteGarbage()
	}
	return err
}

// deleteGarbage deletes some of the disowned records. After a failure they all wait for
// the next head. Only the maintainer calls it, or Close once that has ended.
func (e *engine) deleteGarbage() {
	keep := max(0, len(e.deletable)-deleteBatchRecords)
	err := e.deleteRecords(e.writeCtx, e.deletable[keep:])
	if err != nil {
		e.warn(deleteFailedMessage, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.garbage, keep = slices.Concat(e.garbage, e.deletable), 0
	}
	if e.deletable = e.deletable[:keep]; keep == 0 {
		e.deletable = nil
	}
}

// waitForGarbageDeletion waits until the records that are disowned now have been deleted.
// The maintainer goes on with them if ctx ends first.
func (e *engine) waitForGarbageDeletion(ctx context.Context) error {
	e.mu.Lock()
	left := len(e.deletable)
	e.mu.Unlock()
	for ; left > 0; left -= deleteBatchRecords {
		if err := e.runOnMaintainer(ctx, func() error { e.deleteGarbage(); return nil }); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) deleteRecords(ctx context.Context, records []format.Record) error {
	w := e.writer(ctx)
	for _, r := range records {
		w.Delete(r.Key)
	}
	return w.Sync()
}
