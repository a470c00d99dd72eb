package mongodb

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
)

// droppedDoc is a document of oneq_dropped. It is written before a queue's own document is
// removed. A later Drop uses it to remove what a crash, or a transaction that committed late,
// left behind.
type droppedDoc struct {
	Token int64         `bson:"_id"`
	Queue string        `bson:"queue"`
	Parts []int64       `bson:"parts"`
	At    bson.DateTime `bson:"at"`
}

// lateCommitLimit is far above the server's default limit on a transaction, which is a minute.
const lateCommitLimit = 10 * time.Minute

func (s *store) Drop(ctx context.Context, req driver.DropRequest) (res driver.DropResult, err error) {
	ctx = withoutSession(ctx)
	q, err := s.lookUp(ctx, req.Queue)
	if err != nil {
		return res, err
	}
	d := &droppedDoc{Token: q.token(), Queue: q.Name, Parts: q.Parts, At: q.Now}
	if _, err := s.dropped.ReplaceOne(ctx, bson.M{"_id": d.Token}, d, options.Replace().SetUpsert(true)); err != nil {
		return res, err
	}
	_, err = s.queues.DeleteOne(ctx, bson.M{"_id": q.Name, "parts": q.token()})
	s.knownQueues.Delete(q.Name)
	s.recordCache.invalidate(q.Name)
	if err != nil {
		return res, err
	}
	if err := s.removeContents(ctx, d); err != nil {
		return res, err
	}
	if err := s.finishOldDrops(ctx, q.Now); err != nil {
		s.logger.WarnContext(ctx, "oneq: cannot clean up after an earlier Drop; the next Drop tries again", "error", err)
	}
	return res, nil
}

// removeContents removes all that a dropped queue had. It waits for transactions that hold any of it.
func (s *store) removeContents(ctx context.Context, d *droppedDoc) error {
	defer repeat(s.life, reapInterval, s.sessions.endAbandoned)()
	for _, part := range d.Parts {
		everyID := bson.M{"$gte": newDocID(part, 0), "$lte": newDocID(part, -1)}
		for _, ids := range []bson.M{everyID, keysAfter(part, ""), oneOf(sentinelIDs(part))} {
			if _, err := s.messages.DeleteMany(ctx, bson.M{"q": part, "_id": ids}, options.DeleteMany().SetHint(byID)); err != nil {
				return err
			}
		}
		if _, err := s.archive.DeleteMany(ctx, bson.M{"q": part}); err != nil {
			return err
		}
	}
	_, err := s.records.DeleteMany(ctx, bson.M{"queue": d.Queue, "token": d.Token})
	return err
}

func (s *store) finishOldDrops(ctx context.Context, now bson.DateTime) error {
	old, err := find[droppedDoc](ctx, s.dropped, bson.M{"at": bson.M{"$lt": now.Time().Add(-lateCommitLimit)}}, options.Find().SetLimit(4))
	if err != nil {
		return err
	}
	for _, d := range old {
		// The queue is still there if its Drop failed at the start.
		q, err := s.lookUp(ctx, d.Queue)
		if errors.Is(err, driver.ErrNoQueue) || err == nil && q.token() != d.Token {
			err = s.removeContents(ctx, d)
		}
		if err != nil {
			return err
		}
		if _, err := s.dropped.DeleteOne(ctx, bson.M{"_id": d.Token, "at": d.At}); err != nil {
			return err
		}
	}
	return nil
}
