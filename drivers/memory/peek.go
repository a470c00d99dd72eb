package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		if res.Now = now.time(); req.Archived {
			res.Messages = q.archive.page(req.After, req.Max)
		} else {
			res.Messages = q.byID.page(req.After, req.Max, q.token)
		}
	})
	res.Messages = fitting(res.Messages)
	copyOut(res.Messages)
	return res, err
}
