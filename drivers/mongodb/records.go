package mongodb

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
)

// queueRecords are a queue's records at one time. The map is never changed.
type queueRecords struct {
	// queue is nil if there is no such queue.
	queue   *queueDoc
	records map[string]driver.Record
	// damage names a document of this queue that cannot be decoded. It fails no other queue's call.
	damage error
	// askedAt and answeredAt are the start and end of the query.
	askedAt, answeredAt time.Time
}

// loadRecords reads queues and their records with one command. Unless name is empty, it reads
// only the records of that name.
func (s *store) loadRecords(ctx context.Context, queues []string, name string, withValues bool) (map[string]queueRecords, error) {
	match := bson.M{"queue": oneOf(queues)}
	if name != "" {
		match["name"] = name
	}
	records := []bson.M{{"$match": match}}
	if !withValues {
		records = append(records, bson.M{"$unset": "value"})
	}
	type row struct {
		Queue  bson.Raw `bson:"queue"`
		Record bson.Raw `bson:"record"`
	}
	askedAt := time.Now()
	rows, err := aggregate[row](ctx, s.queues, []bson.M{
		{"$match": bson.M{"_id": oneOf(queues)}},
		{"$project": queueFields},
		{"$replaceWith": bson.M{"queue": "$$ROOT"}},
		{"$unionWith": bson.M{"coll": recordsName, "pipeline": append(records, bson.M{"$replaceWith": bson.M{"record": "$$ROOT"}})}},
	}, options.Aggregate())
	if err != nil {
		return nil, err
	}
	loaded := make(map[string]queueRecords, len(queues))
	for _, queue := range queues {
		loaded[queue] = queueRecords{records: map[string]driver.Record{}, askedAt: askedAt, answeredAt: time.Now()}
	}
	for _, r := range rows {
		if r.Queue != nil {
			queue, _ := r.Queue.Lookup("_id").StringValueOK()
			own := loaded[queue]
			own.setQueue(r.Queue)
			loaded[queue] = own
		}
	}
	for _, r := range rows {
		if queue, _ := r.Record.Lookup("queue").StringValueOK(); loaded[queue].queue != nil {
			own := loaded[queue]
			own.addRecord(r.Record)
			loaded[queue] = own
		}
	}
	return loaded, nil
}

func (own *queueRecords) setQueue(raw bson.Raw) {
	q := new(queueDoc)
	if err := q.UnmarshalBSON(raw); err != nil {
		own.damage = damaged(raw, err)
	} else {
		own.queue = q
	}
}

func (own *queueRecords) addRecord(raw bson.Raw) {
	var d recordDoc
	if err := bson.Unmarshal(raw, &d); err != nil {
		own.damage = damaged(raw, err)
	} else if d.Token == own.queue.token() {
		own.records[d.Name] = driver.Record{Name: d.Name, Value: d.Value, Version: d.Version}
	}
}

func (s *store) listRecords(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	var own queueRecords
	if req.MaxAge > 0 {
		if own, err = s.cachedRecords(ctx, req.Queue, req.MaxAge); err != nil || own.queue == nil {
			return res, err
		}
	} else {
		loaded, err := s.loadRecords(ctx, []string{req.Queue}, req.Name, true)
		if err != nil {
			return res, err
		}
		if own = loaded[req.Queue]; own.queue == nil || own.damage != nil {
			return res, cmp.Or(own.damage, driver.ErrNoQueue)
		}
	}
	res.Now = own.queue.Now.Time().Add(time.Since(own.answeredAt))
	for _, r := range own.records {
		if req.Name == "" || req.Name == r.Name {
			r.Value = bytes.Clone(r.Value)
			res.Records = append(res.Records, r)
		}
	}
	if req.Name == "" && (own.queue.Keyed || own.queue.Grouped) {
		res.Upkeep = s.upkeep(req.Queue)
	}
	return res, nil
}

// swapAlone makes a swap that has no messages. It commits by itself, also beside a caller's transaction.
func (s *store) swapAlone(ctx context.Context, req driver.SendRequest) (swapped bool, err error) {
	q, err := s.lookUp(ctx, req.Queue)
	if err != nil {
		return false, err
	}
	err = s.transact(ctx, write{}, func(t *txn) (err error) {
		swapped, err = t.swap(q, req.Swap)
		return err
	})
	s.recordCache.afterSwap(q, req.Swap, swapped && err == nil)
	return swapped, err
}

// swap makes a compare-and-swap of one record, and reports whether the version matched.
func (t *txn) swap(q *queueDoc, swap *driver.Swap) (bool, error) {
	r := swap.Record
	doc := recordDoc{ID: fmt.Sprintf("%016x:%s", uint64(q.token()), r.Name), Queue: q.Name, Token: q.token(), Name: r.Name, Version: r.Version, Value: r.Value}
	filter := bson.M{"_id": doc.ID, "queue": q.Name}
	if swap.Old != 0 {
		filter["version"] = swap.Old
	}
	switch {
	case swap.Old == 0:
		// A failed insert would abort the transaction.
		n, err := t.records.CountDocuments(t.ctx, filter)
		if err == nil && n == 0 && len(r.Value) > 0 {
			_, err = t.records.InsertOne(t.ctx, doc)
		}
		return n == 0, writing(recordDocument, err)
	case len(r.Value) == 0:
		res, err := t.records.DeleteOne(t.ctx, filter)
		return err == nil && res.DeletedCount > 0, writing(recordDocument, err)
	default:
		res, err := t.records.ReplaceOne(t.ctx, filter, doc)
		return err == nil && res.MatchedCount > 0, writing(recordDocument, err)
	}
}
