package mongodb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// knownFor is how long a queue's parts are used without a new lookup. Drop removes a queue's
// messages before it returns, so a call that finds messages needs no other proof that the
// queue exists. The limit is for a Drop that was cut short.
const knownFor = time.Second

type knownQueue struct {
	*queueDoc
	at time.Time
}

// lookUp reads a queue's document, with the server's clock.
func (s *store) lookUp(ctx context.Context, name string) (*queueDoc, error) {
	raw, err := s.queues.FindOne(ctx, bson.M{"_id": name}, options.FindOne().SetProjection(queueFields)).Raw()
	return s.decodeQueue(name, raw, err)
}

// decodeQueue takes the result of a command that returns a queue's document.
func (s *store) decodeQueue(name string, raw bson.Raw, err error) (*queueDoc, error) {
	if errors.Is(err, mongo.ErrNoDocuments) {
		s.knownQueues.Delete(name)
		return nil, driver.ErrNoQueue
	} else if err != nil {
		return nil, err
	}
	q := new(queueDoc)
	if err := q.UnmarshalBSON(raw); err != nil {
		return nil, damaged(raw, err)
	}
	s.knownQueues.Put(name, knownQueue{q, time.Now()})
	return q, nil
}

// UnmarshalBSON refuses a document with no parts.
func (q *queueDoc) UnmarshalBSON(raw []byte) error {
	type fields queueDoc
	if err := bson.Unmarshal(raw, (*fields)(q)); err != nil || len(q.Parts) > 0 {
		return err
	}
	return errors.New("the queue has no parts")
}

// withQueue calls use on a queue whose document may be out of date. use reports whether it
// found messages, which proves that the queue still exists. Otherwise withQueue looks the queue
// up, and calls use again if it was made anew. It returns the last document that it read.
func (s *store) withQueue(ctx context.Context, name string, use func(*queueDoc) (found bool, err error)) (q *queueDoc, err error) {
	if known, ok := s.knownQueues.Get(name); ok && time.Since(known.at) < knownFor {
		q = known.queueDoc
	} else if q, err = s.lookUp(ctx, name); err != nil {
		return nil, err
	}
	for {
		if found, err := use(q); found || err != nil {
			return q, err
		}
		used := q
		if q, err = s.lookUp(ctx, name); err != nil || q.token() == used.token() {
			return q, err
		}
	}
}

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (res driver.CreateResult, err error) {
	ctx = withoutSession(ctx)
	if req.DryRun {
		return res, s.checkMayCreate(ctx)
	}
	if _, err := s.lookUp(ctx, req.Queue); !errors.Is(err, driver.ErrNoQueue) {
		return res, err
	}
	parts, err := s.drawParts(ctx, min(max(1, req.Shards), limits.Shards))
	if err != nil {
		return res, err
	}
	server, err := s.hello(ctx)
	if err != nil {
		return res, err
	}
	defer s.recordCache.invalidate(req.Queue)
	// If another client has just made the queue, the error too waits for a majority to have it.
	_, err = s.queues.InsertOne(ctx, &queueDoc{Name: req.Queue, Parts: parts, Created: server.LocalTime})
	if failed, ok := errors.AsType[mongo.WriteException](err); ok && failed.WriteConcernError == nil && mongo.IsDuplicateKeyError(err) {
		return res, nil
	}
	return res, err
}

// drawParts returns n random parts whose hashes are evenly spaced, so that they fall on
// different shards. The server does the hashing, as it does for the shard key.
func (s *store) drawParts(ctx context.Context, n int) ([]int64, error) {
	if n == 1 {
		return []int64{rand.Int64()}, nil
	}
	const spacing = 64
	candidates := make([]int64, n*spacing)
	for i := range candidates {
		candidates[i] = rand.Int64()
	}
	type drawn struct {
		Part int64 `bson:"part"`
	}
	sorted, err := aggregate[drawn](ctx, s.meta, []bson.M{
		{"$match": bson.M{"_id": formatID}},
		{"$project": bson.M{"part": bson.M{"$literal": candidates}}},
		{"$unwind": "$part"},
		{"$set": bson.M{"hash": bson.M{"$toHashedIndexKey": "$part"}}},
		{"$sort": ascending("hash")},
	}, options.Aggregate())
	if err != nil {
		return nil, err
	}
	if len(sorted) != len(candidates) {
		return nil, fmt.Errorf("%w: %s has lost its document", driver.ErrFormat, metaName)
	}
	parts := make([]int64, n)
	for i := range parts {
		parts[i] = sorted[i*spacing+spacing/2].Part
	}
	return parts, nil
}

func (s *store) List(ctx context.Context, _ driver.ListRequest) (res driver.ListResult, err error) {
	queues, err := find[queueDoc](withoutSession(ctx), s.queues, bson.M{}, options.Find().SetBatchSize(wholeBatch))
	for _, q := range queues {
		info := driver.QueueInfo{Name: q.Name, CreatedAt: q.Created.Time()}
		if len(q.Parts) > 1 {
			info.Shards = len(q.Parts)
		}
		res.Queues = append(res.Queues, info)
	}
	return res, err
}

// CheckHealth makes a write that matches nothing. It reaches every shard, and waits for a majority of each.
func (s *store) CheckHealth(ctx context.Context, _ driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	_, err := s.queues.UpdateMany(withoutSession(ctx), bson.M{"subscription.topic": ""}, bson.M{"$unset": bson.M{"subscription": ""}})
	return driver.CheckHealthResult{}, err
}
