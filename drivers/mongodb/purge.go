package mongodb

import (
	"context"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/driver"
)

// purgeStep is the most documents that one transaction of a Purge removes.
const purgeStep = 2000

func (s *store) Purge(ctx context.Context, req driver.PurgeRequest) (res driver.PurgeResult, err error) {
	ctx = withoutSession(ctx)
	q, err := s.lookUp(ctx, req.Queue)
	if err != nil {
		return res, err
	}
	for _, part := range q.Parts {
		// Messages that are sent meanwhile stay, or a Purge might never end.
		removed, err := s.purgeRange(ctx, q, newDocID(part, 0), newDocID(part, q.LastID))
		if res.Removed += removed; err != nil {
			return res, err
		}
		if !q.Grouped {
			continue
		}
		if _, err := s.purgeRange(ctx, q, newDocID(part, math.MaxInt64), newDocID(part, -1)); err != nil {
			return res, err
		}
	}
	if !q.Keyed {
		return res, nil
	}
	for _, part := range q.Parts {
		if err := s.purgeKeys(ctx, q, part); err != nil {
			return res, err
		}
	}
	return res, nil
}

// purgeRange removes the messages or placeholders of one part whose _id is above after and at
// most last. It advances their groups, which may have gained messages that stay.
func (s *store) purgeRange(ctx context.Context, q *queueDoc, after, last docID) (removed int64, _ error) {
	for {
		var step []*message
		err := s.transact(ctx, write{}, func(t *txn) (err error) {
			filter := bson.M{"q": after.part(), "_id": bson.M{"$gt": after, "$lte": last}}
			if step, err = find[message](t.ctx, t.messages, filter, using(byID).SetSort(ascending("_id")).SetProjection(stateFields).SetLimit(purgeStep)); err != nil {
				return err
			}
			return t.remove(q, step, leasedMessage, false)
		})
		if err != nil {
			return removed, err
		}
		if removed += int64(len(step)); len(step) < purgeStep {
			return removed, nil
		}
		after = step[len(step)-1].ID
	}
}

// purgeKeys frees the keys of one part that were taken before the Purge. A sender may have
// reserved its ID before the Purge and committed during it, so a key stays if its holder has.
func (s *store) purgeKeys(ctx context.Context, q *queueDoc, part int64) error {
	var w write
	if err := s.prepareForKeys(ctx, q, &w.tactics); err != nil {
		return err
	}
	later := make([]bson.M, len(q.Parts))
	for i, holderPart := range q.Parts {
		later[i] = bson.M{"m": idsAbove(holderPart, q.LastID)}
	}
	for after := ""; ; {
		var step []*keyDoc
		err := s.transact(ctx, w, func(t *txn) (err error) {
			filter := bson.M{"q": part, "_id": keysAfter(part, after), "$nor": later}
			if step, err = find[keyDoc](t.ctx, t.messages, filter, using(byID).SetSort(ascending("_id")).SetLimit(purgeStep)); err != nil {
				return err
			}
			return t.removeKeysWithoutHolders(part, step)
		})
		if err != nil || len(step) < purgeStep {
			return err
		}
		after = step[len(step)-1].name()
	}
}

func (t *txn) removeKeysWithoutHolders(part int64, keys []*keyDoc) error {
	holders, err := loadHolders(t.ctx, t.messages, keys)
	if err != nil {
		return err
	}
	ids := []string{}
	for _, k := range keys {
		if holders[k.Holder] == nil {
			ids = append(ids, k.ID)
		}
	}
	_, err = t.messages.DeleteMany(t.ctx, bson.M{"q": part, "_id": oneOf(ids)}, options.DeleteMany().SetHint(byID))
	return writing(keyDocument, err)
}

func (s *store) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (res driver.PruneArchiveResult, err error) {
	ctx = withoutSession(ctx)
	q, err := s.lookUp(ctx, req.Queue)
	if err != nil {
		return res, err
	}
	for _, part := range q.Parts {
		filter := bson.M{"q": part}
		if req.OlderThan > 0 {
			filter["a"] = bson.M{"$lte": q.Now.Time().Add(-req.OlderThan)}
		}
		// Outside a transaction the server commits a few documents at a time.
		deleted, err := s.archive.DeleteMany(ctx, filter, options.DeleteMany().SetHint(byArchiveTime))
		if err != nil {
			return res, err
		}
		res.Removed += deleted.DeletedCount
	}
	return res, nil
}
