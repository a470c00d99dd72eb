package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) {
		res.Now = now.time()
		switch req.List {
		case driver.ListRecords:
			// The result has no Upkeep, because catchUp does that work in every call.
			res.Records = q.listRecords(req.Name)
		case driver.ListKeys:
			res.Keys, res.Next = q.keys.List(req.AfterName, req.Max, int64(now), q.wasRead)
		case driver.ListGroups:
			res.Groups, res.Next = q.groups.List(req.AfterName, req.Max)
		default:
			res.Messages = q.peek(req)
		}
	})
	res.Messages, _ = sizecut.UntilFull(res.Messages, func(m *driver.Message) int { return len(m.Body) })
	copyOut(res.Messages)
	return res, err
}

func (q *queue) peek(req driver.PeekRequest) []driver.Message {
	switch {
	case req.Exact && req.Archived:
		if m, found := q.archive.byID.Get(req.After + 1); found {
			return []driver.Message{*m}
		}
	case req.Exact:
		if m := q.byID.get(req.After + 1); m != nil {
			return []driver.Message{m.toDriver(q.token)}
		}
	case req.Archived:
		return q.archive.page(req.After, req.Max)
	default:
		return q.byID.page(req.After, req.Max, q.token)
	}
	return nil
}
