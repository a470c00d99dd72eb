package mongodb

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
)

// stateCount describes the messages that are in one state.
type stateCount struct {
	State     string        `bson:"_id"`
	Count     int64         `bson:"count"`
	Oldest    bson.DateTime `bson:"oldest"`
	Newest    bson.DateTime `bson:"newest"`
	VisibleAt bson.DateTime `bson:"visible"`
}

// countStates uses only fields of the reading index. $$NOW is read before the snapshot is
// taken, so a message that was sent in between with no delay is recognized by its enqueue time.
var countStates = bson.M{"$group": bson.M{
	"_id": bson.M{"$switch": bson.M{"default": "running", "branches": []bson.M{
		{"case": "$f", "then": "blocked"},
		{"case": bson.M{"$lte": bson.A{"$v", bson.M{"$max": bson.A{"$$NOW", "$e"}}}}, "then": "visible"},
		{"case": bson.M{"$eq": bson.A{"$r", 0}}, "then": "delayed"},
		{"case": bson.M{"$eq": bson.A{"$r", "$c"}}, "then": "retrying"},
	}}},
	"count": bson.M{"$sum": 1}, "oldest": bson.M{"$min": "$e"}, "newest": bson.M{"$max": "$e"}, "visible": bson.M{"$min": "$v"},
}}

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (res driver.MetricsResult, err error) {
	ctx = withoutSession(ctx)
	// Reporting that nothing was found makes withQueue read the total and the clock, after the count.
	q, err := s.withQueue(ctx, req.Queue, func(q *queueDoc) (_ bool, err error) {
		if req.Archived {
			res.Archived, err = s.archive.CountDocuments(ctx, bson.M{"q": oneOf(q.Parts)}, options.Count().SetHint(byArchiveTime))
		} else {
			res, err = s.countMessages(ctx, q)
		}
		return false, err
	})
	if err != nil {
		return res, err
	}
	if res.Now = q.Now.Time(); !req.Archived {
		res.Total = q.LastID - q.Unused
	}
	return res, nil
}

func (s *store) countMessages(ctx context.Context, q *queueDoc) (res driver.MetricsResult, _ error) {
	if err := s.catchUp(ctx, q); err != nil {
		return res, err
	}
	match := bson.M{"$match": bson.M{"q": oneOf(q.Parts), "p": oneOf(messageRanks)}}
	states, err := aggregate[stateCount](ctx, s.snapshot, []bson.M{match, countStates}, options.Aggregate().SetHint(byDueTime))
	for _, c := range states {
		switch c.State {
		case "visible":
			res.Visible, res.OldestVisible = c.Count, c.VisibleAt.Time()
		case "blocked":
			res.Blocked, res.OldestBlocked = c.Count, c.Oldest.Time()
			fallthrough
		case "delayed":
			res.Delayed += c.Count
		case "retrying":
			res.Retrying = c.Count
			fallthrough
		default:
			res.InFlight += c.Count
		}
		if oldest := c.Oldest.Time(); res.Oldest.IsZero() || oldest.Before(res.Oldest) {
			res.Oldest = oldest
		}
		res.Newest = latest(res.Newest, c.Newest.Time())
	}
	return res, err
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// catchUp is called before a snapshot of a sharded cluster, which is taken at the router's
// time. A query of the queue's parts brings that time past their last writes, also those that
// went through other routers.
func (s *store) catchUp(ctx context.Context, q *queueDoc) error {
	if !s.sharded {
		return nil
	}
	_, err := find[keyDoc](ctx, s.latest, bson.M{"q": oneOf(q.Parts), "_id": ""}, using(byID))
	return err
}
