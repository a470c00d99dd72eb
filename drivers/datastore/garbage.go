package datastore

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	// sweepRecords is how many records the maintainer deletes before it turns to
	// other work, so that a large Purge holds up no checkpoint or Create.
	sweepRecords = 512

	sweepFailed = "oneq: could not delete old records; trying again later"
)

// writeHeadAndSweep needs commitMu, which it releases before it starts to delete
// the garbage. Only the maintainer calls it.
func (e *engine) writeHeadAndSweep(change headEdit) error {
	err := e.writeHead(e.life, change)
	if err == nil {
		e.mu.Lock()
		e.disowned, e.garbage = append(e.disowned, e.garbage...), nil
		e.mu.Unlock()
	}
	e.commitMu.Unlock()
	if err == nil {
		e.sweep()
	}
	return err
}

// sweep deletes some of the disowned records. After a failure they all wait for
// the next head. Only the maintainer calls it, or Close once that has ended.
func (e *engine) sweep() {
	keep := max(0, len(e.disowned)-sweepRecords)
	err := e.deleteRecords(e.life, e.disowned[keep:])
	if err != nil {
		e.warn(sweepFailed, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.garbage, keep = slices.Concat(e.garbage, e.disowned), 0
	}
	if e.disowned = e.disowned[:keep]; keep == 0 {
		e.disowned = nil
	}
}

// finishSweep waits until the records that are disowned now have been deleted.
// The maintainer goes on with them if ctx ends first.
func (e *engine) finishSweep(ctx context.Context) error {
	e.mu.Lock()
	left := len(e.disowned)
	e.mu.Unlock()
	for ; left > 0; left -= sweepRecords {
		if err := e.maintain(ctx, func() error { e.sweep(); return nil }); err != nil {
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
