package boltdriver

import (
	"cmp"
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (res driver.MetricsResult, err error) {
	err = s.view(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		var oldest, newest, oldestVisible int64
		err := eachState(q.queued, func(m state) {
			oldest, newest = min(cmp.Or(oldest, m.EnqueuedAt), m.EnqueuedAt), max(newest, m.EnqueuedAt)
			switch {
			case m.VisibleAt <= now.UnixNano():
				res.Visible++
				oldestVisible = min(cmp.Or(oldestVisible, m.VisibleAt), m.VisibleAt)
			case m.ReadCount == 0:
				res.Delayed++
			default:
				res.InFlight++
			}
		})
		res.Oldest, res.Newest, res.OldestVisible = toTime(oldest), toTime(newest), toTime(oldestVisible)
		res.Total, res.Now = int64(q.root.Sequence()), now
		return err
	}))
	return res, err
}
