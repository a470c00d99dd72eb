package datastore

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	// deleteBatchRecords is how many records the maintainer deletes before it checks for
	// other work, so that a large Purge does not delay a checkpoint or a Create.
	deleteBatchRecords = 512

	deleteFailedMessage = "oneq: could not delete old records; trying again later"
)

// writeHeadAndDeleteGarbage writes the head, then starts to delete the garbage. The caller
// must hold commitMu, which this function releases before it deletes. Only the maintainer
// goroutine calls it.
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

// deleteGarbage deletes one batch of the deletable records. After a failure, all of them
// wait until the next head is written. Only the maintainer goroutine may call it, or Close
// once that goroutine has stopped.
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

// waitForGarbageDeletion waits until the records that are deletable now have been deleted.
// If ctx ends first, the maintainer deletes the rest in the background.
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
