package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (s *store) Read(ctx context.Context, req driver.ReadRequest) (res driver.ReadResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		res.Messages = make([]driver.Message, min(req.Max, q.visible()))
		var size sizecut.Total
		for i := range res.Messages {
			if res.More = size.Full(); res.More {
				res.Messages = res.Messages[:i]
				return
			}
			m := q.next()
			size.Add(len(m.body))
			q.unlink(m)
			readyAt := m.visibleAt
			m.readCount++
			m.visibleAt = now.add(req.Visibility)
			q.hide(m)
			res.Messages[i] = m.toDriver(q.token)
			res.Messages[i].ReadyAt = readyAt.time()
		}
	})
	copyOut(res.Messages)
	return res, err
}
