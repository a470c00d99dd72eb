package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		if res.Now = now.time(); req.Archived {
			res.Messages = q.archive.page(req.After, req.Max)
		} else {
			res.Messages = q.byID.page(req.After, req.Max, q.token)
		}
	})
	res.Messages, _ = sizecut.UntilFull(res.Messages, func(m *driver.Message) int { return len(m.Body) })
	copyOut(res.Messages)
	return res, err
}
