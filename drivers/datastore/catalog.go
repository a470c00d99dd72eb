package datastore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (e *engine) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return driver.CreateResult{}, e.amend(ctx, func() (*headEdit, error) {
		if e.queues[req.Queue] != nil {
			return nil, nil
		}
		q := queueHead{name: req.Queue, token: rand.Uint64(), created: e.now()}
		return &headEdit{
			edit:  func(h *head) { h.queues = append(h.queues, q) },
			apply: func() { e.queues[q.name] = e.newQueue(q) },
		}, nil
	})
}

func (e *engine) List(ctx context.Context, _ driver.ListRequest) (driver.ListResult, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var res driver.ListResult
	for _, q := range e.queues {
		res.Queues = append(res.Queues, driver.QueueInfo{Name: q.name, CreatedAt: time.Unix(0, q.created)})
	}
	return res, ctx.Err()
}

func (e *engine) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return driver.DropResult{}, e.discard(ctx, req.Queue, func(q *queue) *headEdit {
		garbage := e.pageRecords(q)
		for _, r := range q.runs {
			garbage = append(garbage, e.runRecord(q, r))
		}
		return &headEdit{
			garbage: garbage,
			edit: func(h *head) {
				h.queues = slices.DeleteFunc(h.queues, func(other queueHead) bool { return other.name == q.name })
			},
			apply: func() {
				q.clear()
				q.dropArchived(0, len(q.archived))
				q.runs = nil
				delete(e.queues, q.name)
				e.indexTopics()
			},
		}
	})
}

func (e *engine) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	var removed int64
	err := e.discard(ctx, req.Queue, func(q *queue) *headEdit {
		before := e.nextRecord
		return &headEdit{
			garbage: e.pageRecords(q),
			edit:    func(h *head) { h.queue(q.name).purgedBefore = before },
			apply: func() {
				removed, q.purgedBefore = q.length, before
				q.clear()
			},
		}
	})
	if err != nil {
		return driver.PurgeResult{}, err
	}
	return driver.PurgeResult{Removed: removed}, nil
}

// discard amends the head to do away with a queue's messages. In buffered mode
// their records may be the only written copy of some that have since been
// archived or moved, so those are written first.
func (e *engine) discard(ctx context.Context, name string, plan func(*queue) *headEdit) error {
	e.mu.Lock()
	flush := e.queues[name] != nil && e.queues[name].passedOn
	e.mu.Unlock()
	if flush {
		if _, err := e.Flush(ctx, driver.FlushRequest{}); err != nil {
			return err
		}
	}
	err := e.amend(ctx, func() (*headEdit, error) {
		q, err := e.queue(name)
		if err != nil {
			return nil, err
		}
		return plan(q), nil
	})
	if err == nil {
		_ = e.finishSweep(ctx) // The change stands, even if the caller cannot wait.
	}
	return err
}

func (q *queue) clear() {
	q.replace(0, len(q.pages), nil)
	q.pages = nil
	if q.dedup != nil {
		q.dedup.Purge()
	}
}

func (e *engine) pageRecords(q *queue) []record {
	var records []record
	for _, p := range q.pages {
		records = e.appendPageRecords(records, q, p, true)
	}
	return records
}

func (e *engine) appendPageRecords(records []record, q *queue, p *page, withSegment bool) []record {
	if p.index != 0 {
		records = append(records, e.keys.record(kindIndex, p.index, q.token))
	}
	if p.segment != 0 && withSegment {
		records = append(records, e.keys.record(kindSegment, p.segment, q.token))
	}
	return records
}
