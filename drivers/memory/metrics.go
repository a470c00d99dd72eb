package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (res driver.MetricsResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		if req.Archived {
			res = driver.MetricsResult{Archived: int64(q.archive.byID.Len()), Now: now.time()}
		} else {
			res = q.metrics(now)
		}
	})
	return res, err
}

func (q *queue) metrics(now instant) driver.MetricsResult {
	res := driver.MetricsResult{
		Visible:  int64(q.visible()),
		Delayed:  int64(q.delayed + q.blocked),
		InFlight: int64(q.hidden.len() - q.delayed),
		Retrying: int64(q.retrying),
		Blocked:  int64(q.blocked),
		Total:    q.lastID,
		Now:      now.time(),
	}
	if q.byID.live > 0 {
		res.Oldest, res.Newest = q.byID.first().enqueuedAt.time(), q.byID.last().enqueuedAt.time()
	}
	if first := q.followers.head; first != nil {
		res.OldestBlocked = first.enqueuedAt.time()
	}
	for i := range q.ready {
		if head := q.ready[i].head; head != nil {
			if at := head.visibleAt.time(); res.OldestVisible.IsZero() || at.Before(res.OldestVisible) {
				res.OldestVisible = at
			}
		}
	}
	return res
}
