package mongodb

import (
	"cmp"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	ctx = withoutSession(ctx)
	if req.List == driver.ListRecords {
		return s.listRecords(ctx, req)
	}
	if req.List != 0 {
		return s.listNames(ctx, req)
	}
	from, fromCtx := &s.collections, ctx
	if caller, err := s.join(ctx, req.Tx); err != nil {
		return res, err
	} else if caller != nil {
		from, fromCtx = caller.collections, caller.ctx
	}
	// Reporting that nothing was found makes withQueue read the clock, after the messages.
	q, err := s.withQueue(ctx, req.Queue, func(q *queueDoc) (_ bool, err error) {
		var leftOut []damagedMessage
		res.Messages, leftOut, err = from.peek(fromCtx, q, req)
		if damage := s.logDamage(ctx, q.Name, leftOut); err == nil && len(res.Messages) == 0 {
			err = damage
		}
		return false, err
	})
	if err == nil {
		res.Now = q.Now.Time()
	}
	return res, err
}

func (c *collections) peek(ctx context.Context, q *queueDoc, req driver.PeekRequest) (page []driver.Message, leftOut []damagedMessage, _ error) {
	from := c.messages
	if req.Archived {
		from = c.archive
	}
	var size sizecut.Total
	load := func(filter bson.M) error {
		cursor, err := from.Find(ctx, filter, using(byID).SetSort(ascending("_id")).SetLimit(int64(req.Max)))
		passedOver, err := eachSound(ctx, cursor, err, func(m *message) bool {
			page = append(page, m.toDriver())
			size.Add(len(m.Body))
			return !size.Full()
		})
		leftOut = append(leftOut, passedOver...)
		return err
	}
	if req.Exact {
		if req.After+1 <= 0 {
			return nil, nil, ctx.Err()
		}
		ids := make([]docID, len(q.Parts))
		for i, part := range q.Parts {
			ids[i] = newDocID(part, req.After+1)
		}
		err := load(bson.M{"q": oneOf(q.Parts), "_id": oneOf(ids)})
		return page, leftOut, err
	}
	after := req.After
	if len(q.Parts) == 1 {
		if err := load(bson.M{"q": q.token(), "_id": idsAbove(q.token(), after)}); err != nil || len(page) > 0 || len(leftOut) == 0 {
			return page, leftOut, err
		}
		// Every message of the page is damaged, so go on past it.
		after = leftOut[len(leftOut)-1].id.id()
	}

	// Merge the parts' IDs first, so that only the bodies of the page are loaded.
	for len(page) == 0 {
		var next []*message
		for _, part := range q.Parts {
			own, err := find[message](ctx, from, bson.M{"q": part, "_id": idsAbove(part, after)},
				using(byID).SetSort(ascending("_id")).SetProjection(ascending("_id")).SetLimit(int64(req.Max)))
			if err != nil {
				return nil, nil, err
			}
			next = append(next, own...)
		}
		if len(next) == 0 {
			return nil, leftOut, nil
		}
		slices.SortFunc(next, func(a, b *message) int { return cmp.Compare(a.ID.id(), b.ID.id()) })
		next = next[:min(len(next), req.Max)]
		after = next[len(next)-1].ID.id()
		for len(next) > 0 {
			// The server sorts by part first, so a load that is cut short has gaps. Keep it only
			// if it is whole, and otherwise try half as many.
			if err := load(bson.M{"q": oneOf(q.Parts), "_id": oneOf(idsOf(next))}); err != nil {
				return nil, nil, err
			}
			if !size.Full() {
				break
			}
			next, page, size = next[:len(next)/2], nil, 0
			after = next[len(next)-1].ID.id()
		}
	}
	slices.SortFunc(page, func(a, b driver.Message) int { return cmp.Compare(a.ID, b.ID) })
	return page, leftOut, nil
}

func (s *store) listNames(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	q, err := s.lookUp(ctx, req.Queue)
	if err != nil {
		return res, err
	}
	if res.Now = q.Now.Time(); req.List == driver.ListKeys {
		res.Keys, res.Next, err = s.listKeys(ctx, q, req)
	} else {
		res.Groups, res.Next, err = s.listGroups(ctx, q, req)
	}
	return res, err
}

// listParts merges a page from each part into one, which ends where the shortest of them ends.
func listParts[T any](q *queueDoc, limit int, name func(T) string, page func(part int64) (items []T, next string, err error)) (all []T, next string, _ error) {
	for _, part := range q.Parts {
		items, partNext, err := page(part)
		if err != nil {
			return nil, "", err
		}
		if all = append(all, items...); partNext != "" && (next == "" || partNext < next) {
			next = partNext
		}
	}
	all = slices.DeleteFunc(all, func(item T) bool { return next != "" && name(item) > next })
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	if len(all) > limit {
		return all[:limit], name(all[limit-1]), nil
	}
	return all, next, nil
}
