package datastore

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// metricsPages is how many pages Metrics scans before it releases the lock for other
// calls.
const metricsPages = 32

// Metrics reads running totals, so it does not scan the queue. It rescans only the pages
// that have changed, or in which a hidden message has become visible.
func (e *engine) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	for ctx.Err() == nil {
		if res, done, err := e.tryMetrics(req); done || err != nil {
			return res, err
		}
		runtime.Gosched()
	}
	return driver.MetricsResult{}, ctx.Err()
}

func (e *engine) tryMetrics(req driver.MetricsRequest) (res driver.MetricsResult, done bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	q, err := e.queue(req.Queue)
	if err != nil {
		return res, false, err
	}
	now := e.now()
	if req.Archived {
		return driver.MetricsResult{Archived: q.archiveLength(), Now: time.Unix(0, now)}, true, nil
	}
	q.refresh(now)
	for n, becomingVisible := 0, &q.heaps[byNextVisible]; becomingVisible.orderAt(0).visible <= now; n++ {
		if n == metricsPages {
			return res, false, nil
		}
		q.summarize(becomingVisible.pages[0], now)
	}

	res = driver.MetricsResult{
		Visible: q.length - q.hidden.delayed - q.hidden.inFlight, Delayed: q.hidden.delayed, InFlight: q.hidden.inFlight,
		Retrying: q.hidden.retrying, Blocked: q.hidden.blocked, Total: q.LastID, Now: time.Unix(0, now),
	}
	if res.Blocked > 0 {
		res.OldestBlocked = time.Unix(0, q.heaps[byOldestBlocked].orderAt(0).visible)
	}
	next := int64(never)
	for rank := range format.Ranks {
		next = min(next, q.heaps[rank].orderAt(0).visible)
	}
	if next <= now {
		res.OldestVisible = time.Unix(0, next)
	}
	if q.length > 0 {
		oldest, newest := q.enqueueTimeRange()
		res.Oldest, res.Newest = time.Unix(0, min(oldest, newest)), time.Unix(0, max(oldest, newest))
	}
	return res, true, nil
}

// enqueueTimeRange returns the enqueue times of the first and last message. The queue must
// not be empty. There are few empty pages to skip, because checkpoints remove them.
func (q *queue) enqueueTimeRange() (first, last int64) {
	entries := q.pages[slices.IndexFunc(q.pages, func(p *page) bool { return p.live > 0 })].entries
	first = entries[slices.IndexFunc(entries, func(en format.Entry) bool { return !en.Removed })].Enqueued
	for _, p := range slices.Backward(q.pages) {
		for i := len(p.entries) - 1; p.live > 0; i-- {
			if !p.entries[i].Removed {
				return first, p.entries[i].Enqueued
			}
		}
	}
	return first, first
}
