package boltdriver

import (
	"cmp"
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (res driver.MetricsResult, err error) {
	err = s.view(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		res.Now = now
		if req.Archived {
			res.Archived = int64(q.archive.Stats().KeyN)
			return nil
		}
		var oldest, newest, oldestVisible, oldestBlocked int64
		err := eachState(q.queued, func(m state) {
			oldest, newest = min(cmp.Or(oldest, m.EnqueuedAt), m.EnqueuedAt), max(newest, m.EnqueuedAt)
			switch {
			case q.isFollower(m.ID):
				res.Delayed++
				res.Blocked++
				oldestBlocked = min(cmp.Or(oldestBlocked, m.EnqueuedAt), m.EnqueuedAt)
			case m.VisibleAt <= now.UnixNano():
				res.Visible++
				oldestVisible = min(cmp.Or(oldestVisible, m.VisibleAt), m.VisibleAt)
			case m.ReadCount == 0:
				res.Delayed++
			default:
				res.InFlight++
				if q.notedAtReadCount(m) {
					res.Retrying++
				}
			}
		})
		res.Oldest, res.Newest, res.OldestVisible = toTime(oldest), toTime(newest), toTime(oldestVisible)
		res.OldestBlocked, res.Total = toTime(oldestBlocked), int64(q.root.Sequence())
		return err
	}))
	return res, err
}
