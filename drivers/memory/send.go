package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Send(ctx context.Context, req driver.SendRequest) (res driver.SendResult, err error) {
	msgs, ids := copyIn(req.Messages), make([]int64, len(req.Messages))
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		if req.Swap != nil {
			if res.Swapped = q.swap(req.Swap, now); !res.Swapped {
				return
			}
		}
		q.holdKeys(req.HoldKeys, now)
		for i, m := range msgs {
			var duplicate bool
			if ids[i], duplicate = q.send(m, &req.Messages[i], now); duplicate {
				if res.Duplicate == nil {
					res.Duplicate = make([]bool, len(msgs))
				}
				res.Duplicate[i] = true
			}
		}
		res.IDs = ids
	})
	return res, err
}

// send stores m, which is the copy of out. For a duplicate it returns the holder's ID instead.
func (q *queue) send(m *message, out *driver.Outgoing, now instant) (id int64, duplicate bool) {
	if out.Key != nil {
		return q.sendKeyed(m, out, now)
	}
	return q.add(m, out, now), false
}
