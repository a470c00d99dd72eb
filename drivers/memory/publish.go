package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (res driver.PublishResult, err error) {
	msgs := copyIn(req.Messages)
	err = s.withLock(ctx, func(now instant) error {
		for name, q := range s.topics[req.Topic] {
			q.catchUp(now)
			before := q.lastID
			for _, i := range req.Select(q.subscription.Selector) {
				q.send(new(*msgs[i]), &req.Messages[i], now)
			}
			if q.lastID > before {
				res.Queues = append(res.Queues, name)
			}
		}
		return nil
	})
	return res, err
}
