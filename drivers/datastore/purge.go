package datastore

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

func (e *engine) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	var removed int64
	err := e.discardMessages(ctx, req.Queue, func(q *queue) *headEdit {
		before := e.nextRecord
		return &headEdit{
			garbage: e.backlogRecords(q),
			edit:    func(h *format.Head) { h.Queue(q.Name).PurgedBefore = before },
			apply: func() {
				removed, q.PurgedBefore = q.length, before
				q.clear()
			},
		}
	})
	if err != nil {
		return driver.PurgeResult{}, err
	}
	return driver.PurgeResult{Removed: removed}, nil
}

// pruneRequest asks a checkpoint to carry out a PruneArchive, and receives the number of
// messages removed.
type pruneRequest struct {
	q       *queue
	cutoff  int64
	removed int64
}

func (p *pruneRequest) covers(q *queue) bool { return p != nil && p.q == q }

func (e *engine) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	p := &pruneRequest{cutoff: never}
	err := e.runOnMaintainer(ctx, func() (err error) {
		e.mu.Lock()
		p.q, err = e.queue(req.Queue)
		if req.OlderThan > 0 {
			p.cutoff = e.now() - int64(req.OlderThan)
		}
		e.mu.Unlock()
		if err != nil {
			return err
		}
		return e.checkpoint(checkpointOptions{prune: p})
	})
	if err != nil {
		return driver.PruneArchiveResult{}, err
	}
	_ = e.waitForGarbageDeletion(ctx) // The change is committed, even if ctx ends during the wait.
	return driver.PruneArchiveResult{Removed: p.removed}, nil
}
