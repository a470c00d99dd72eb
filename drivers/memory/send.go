package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	msgs, ids := copyIn(req.Messages), make([]int64, len(req.Messages))
	err := s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		for i, m := range msgs {
			ids[i] = q.add(m, req.Messages[i].Delay, now)
		}
	})
	return driver.SendResult{IDs: ids}, err
}
