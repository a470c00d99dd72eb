package datastore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/memindex"
)

func (e *engine) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return driver.CreateResult{}, e.updateHead(ctx, func() (*headEdit, error) {
		if e.queues[req.Queue] != nil {
			return nil, nil
		}
		q := format.QueueHead{Name: req.Queue, Token: max(rand.Uint64(), format.NoteToken+1), Created: e.now()}
		return &headEdit{
			edit:  func(h *format.Head) { h.Queues = append(h.Queues, q) },
			apply: func() { e.queues[q.Name] = e.newQueue(q) },
		}, nil
	})
}

func (e *engine) List(ctx context.Context, _ driver.ListRequest) (driver.ListResult, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var res driver.ListResult
	for _, q := range e.queues {
		res.Queues = append(res.Queues, driver.QueueInfo{Name: q.Name, CreatedAt: time.Unix(0, q.Created)})
	}
	return res, ctx.Err()
}

func (e *engine) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return driver.DropResult{}, e.discardMessages(ctx, req.Queue, func(q *queue) *headEdit {
		garbage := e.backlogRecords(q)
		for _, number := range q.named.stored {
			garbage = append(garbage, e.keys.Record(format.KindNamed, number, q.Token))
		}
		for _, r := range q.archiveRecords {
			garbage = append(garbage, e.archiveKey(q, r))
		}
		return &headEdit{
			garbage: garbage,
			edit: func(h *format.Head) {
				h.Queues = slices.DeleteFunc(h.Queues, func(other format.QueueHead) bool { return other.Name == q.Name })
			},
			apply: func() {
				q.clear()
				q.dropArchived(0, len(q.archived))
				q.archiveRecords = nil
				delete(e.queues, q.Name)
				e.indexTopics()
			},
		}
	})
}

// discardMessages updates the head for a Purge or Drop. In buffered mode, the queue's
// segments may hold the only stored copy of messages that have since been archived or
// moved, so the buffer is flushed first.
func (e *engine) discardMessages(ctx context.Context, name string, plan func(*queue) *headEdit) error {
	e.mu.Lock()
	flush := e.queues[name] != nil && e.queues[name].archivedOrMoved
	e.mu.Unlock()
	if flush {
		if _, err := e.Flush(ctx, driver.FlushRequest{}); err != nil {
			return err
		}
	}
	err := e.updateHead(ctx, func() (*headEdit, error) {
		q, err := e.queue(name)
		if err != nil {
			return nil, err
		}
		return plan(q), nil
	})
	if err == nil {
		_ = e.waitForGarbageDeletion(ctx) // The change is committed, even if ctx ends during the wait.
	}
	return err
}

func (q *queue) clear() {
	q.replace(0, len(q.pages), nil)
	q.dropTimed(len(q.timed))
	q.pages, q.timedRecords, q.keys, q.groups = nil, nil, memindex.Keys{}, memindex.Groups{}
	if q.dedup != nil {
		q.dedup.Purge()
	}
}

// backlogRecords returns the records that a Purge makes obsolete.
func (e *engine) backlogRecords(q *queue) []format.Record {
	var records []format.Record
	for _, r := range q.timedRecords {
		records = append(records, e.timedKey(q, r))
	}
	for _, p := range q.pages {
		records = e.appendPageRecords(records, q, p, true)
	}
	return records
}

func (e *engine) appendPageRecords(records []format.Record, q *queue, p *page, withSegment bool) []format.Record {
	if p.index != 0 {
		records = append(records, e.keys.Record(format.KindIndex, p.index, q.Token))
	}
	if p.segment != 0 && withSegment {
		records = append(records, e.keys.Record(format.KindSegment, p.segment, q.Token))
	}
	return records
}
