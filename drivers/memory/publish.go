package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (res driver.PublishResult, err error) {
	msgs := copyIn(req.Messages)
	err = s.withLock(ctx, func(now instant) error {
		for name, q := range s.topics[req.Topic] {
			chosen := req.Select(q.subscription.Selector)
			q.revealDue(now)
			for _, i := range chosen {
				q.add(new(*msgs[i]), req.Messages[i].Delay, now)
			}
			if len(chosen) > 0 {
				res.Queues = append(res.Queues, name)
			}
		}
		return nil
	})
	return res, err
}
