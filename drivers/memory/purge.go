package memory

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (res driver.PurgeResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, _ instant) {
		res.Removed = int64(q.byID.live)
		q.backlog = backlog{}
	})
	return res, err
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (res driver.PruneArchiveResult, err error) {
	err = s.withQueue(ctx, req.Queue, func(q *queue, now instant) { res.Removed = q.archive.prune(now.add(-req.OlderThan).time()) })
	return res, err
}
