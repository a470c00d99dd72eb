package mongodb

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/keyplan"
)

func (s *store) Send(ctx context.Context, req driver.SendRequest) (res driver.SendResult, err error) {
	ctx = withoutSession(ctx)
	switch {
	case len(req.HoldKeys) > 0:
		err = s.holdKeys(ctx, req)
	case len(req.Messages) == 0:
		res.Swapped, err = s.swapAlone(ctx, req)
	default:
		res, err = s.send(ctx, req)
	}
	return res, sendError(err, req.Tx)
}

func (s *store) send(ctx context.Context, req driver.SendRequest) (res driver.SendResult, err error) {
	caller, err := s.join(ctx, req.Tx)
	if err != nil {
		return res, err
	}
	r, err := s.reserve(ctx, bson.M{"_id": req.Queue}, req.Queue, req.Messages)
	if err != nil {
		return res, err
	}
	if out := &req.Messages[0]; len(req.Messages) == 1 && caller == nil && req.Swap == nil && out.Key == nil && out.Group == "" {
		// One document needs no transaction.
		if _, err := s.messages.InsertOne(ctx, r.newMessage(0, out)); err != nil {
			return res, outcomeUnknown(err)
		}
		s.wakeUps.announce(req.Queue)
		return driver.SendResult{IDs: []int64{r.firstID}}, nil
	}
	err = s.deliver(ctx, write{caller: caller, noWait: req.NoWait}, []*reservation{r}, func(t *txn) (err error) {
		res = driver.SendResult{}
		if req.Swap != nil {
			if swapped, err := t.swap(r.queue, req.Swap); err != nil || !swapped {
				return err
			}
		}
		res, err = t.store(r, req.Messages)
		res.Swapped = req.Swap != nil
		return err
	})
	if req.Swap != nil {
		s.recordCache.afterSwap(r.queue, req.Swap, res.Swapped && err == nil)
	}
	return res, err
}

// reservation is a range of a queue's IDs. It is taken outside the transaction that uses it,
// because a transaction that had written the counter would keep every other sender out.
type reservation struct {
	// queue has the server's clock, which is the messages' enqueue time.
	queue          *queueDoc
	firstID, count int64
	// part gets the messages that have neither a group nor a key.
	part  int64
	keyed bool
	// used counts the IDs that the last attempt gave to messages.
	used int64
	// abandoned counts the IDs of earlier ranges: see renew.
	abandoned int64
}

// reserve takes an ID for each message from the queue that filter matches.
func (s *store) reserve(ctx context.Context, filter bson.M, name string, msgs []driver.Outgoing) (*reservation, error) {
	r := &reservation{count: int64(len(msgs)), keyed: slices.ContainsFunc(msgs, func(m driver.Outgoing) bool { return m.Key != nil })}
	update, uses := bson.M{"$inc": bson.M{"last": r.count}}, bson.M{}
	if r.keyed {
		uses["keyed"] = true
	}
	if slices.ContainsFunc(msgs, func(m driver.Outgoing) bool { return m.Group != "" }) {
		uses["grouped"] = true
	}
	if len(uses) > 0 {
		update["$set"] = uses
	}
	// FindOneAndUpdate would be a retryable write, for which the server stores a copy of the
	// document. The core retries a Send that stored nothing.
	reply, err := s.db.RunCommand(ctx, command("findAndModify", queuesName, bson.M{
		"query": filter, "update": update, "new": true, "fields": queueFields, "writeConcern": durableField,
	})).Raw()
	if err != nil {
		return nil, err
	}
	doc, found := reply.Lookup("value").DocumentOK()
	if !found {
		err = mongo.ErrNoDocuments
	}
	if r.queue, err = s.decodeQueue(name, doc, err); err != nil {
		return nil, err
	}
	r.firstID, r.part = r.queue.LastID-r.count+1, r.queue.Parts[rand.IntN(len(r.queue.Parts))]
	return r, nil
}

// renew moves a reservation to the newest IDs. If the queue is gone, it leaves it as it is.
func (s *store) renew(ctx context.Context, r *reservation) error {
	renewed, err := s.reserve(ctx, bson.M{"_id": r.queue.Name, "parts": r.queue.token()}, r.queue.Name, make([]driver.Outgoing, r.count))
	if err == nil {
		r.queue, r.firstID, r.abandoned = renewed.queue, renewed.firstID, r.abandoned+r.count
	} else if !errors.Is(err, driver.ErrNoQueue) {
		return err
	}
	return nil
}

// newMessage returns the document of the message with the reservation's i-th ID.
func (r *reservation) newMessage(i int, out *driver.Outgoing) *message {
	part := r.part
	if out.Group != "" {
		part = r.queue.partFor(out.Group)
	} else if out.Key != nil {
		part = r.queue.partFor(out.Key.Name)
	}
	return newMessage(part, r.firstID+int64(i), out, r.queue.Now)
}

// deliver runs a transaction that stores messages under the reservations. It then takes the
// IDs that were not used off the queues' totals, and wakes other clients.
func (s *store) deliver(ctx context.Context, w write, reserved []*reservation, body func(*txn) error) error {
	for _, r := range reserved {
		if r.keyed && w.caller == nil {
			if err := s.prepareForKeys(ctx, r.queue, &w.tactics); err != nil {
				return err
			}
		}
	}
	err := s.transact(ctx, w, func(t *txn) error {
		for _, r := range reserved {
			r.used = 0
		}
		return body(t)
	})
	if err != nil && !isLocked(err) && !errors.Is(err, driver.ErrTooLarge) {
		return err
	}
	for _, r := range reserved {
		if err != nil {
			r.used = 0
		}
		if r.used > 0 && w.caller == nil {
			s.wakeUps.announce(r.queue.Name)
		}
		unused := r.abandoned + r.count - r.used
		if unused == 0 {
			continue
		}
		filter, update := bson.M{"_id": r.queue.Name, "parts": r.queue.token()}, bson.M{"$inc": bson.M{"unused": unused}}
		if _, err := s.queues.UpdateOne(ctx, filter, update); err != nil && ctx.Err() == nil {
			s.logger.WarnContext(ctx, "oneq: the queue's total counts messages that were not stored", "queue", r.queue.Name, "error", err)
		}
	}
	return err
}

// store stores messages under a reservation, by the rules of their keys and groups.
func (t *txn) store(r *reservation, msgs []driver.Outgoing) (res driver.SendResult, err error) {
	q := r.queue
	for i := range msgs {
		// A conflict is most likely on a group lock, so take those before doing any work.
		if group := msgs[i].Group; group != "" {
			if err := t.lockGroups(q.partFor(group)); err != nil {
				return res, err
			}
		}
	}
	keys, err := t.lookUpKeys(q, keyplan.Names(msgs))
	if err != nil {
		return res, err
	}
	plan := keyplan.New(msgs, keys.holder)
	// Another sender may have reserved later and committed first. A replacement must have the higher ID.
	if slices.ContainsFunc(plan.Replaced(make([]int64, len(plan.Store))), func(id int64) bool { return id > r.firstID }) {
		if err := t.s.renew(t.outside, r); err != nil {
			return res, err
		}
		q = r.queue
	}
	docs, ids := make([]*message, len(plan.Store)), make([]int64, len(plan.Store))
	for i := range plan.Store {
		docs[i] = r.newMessage(i, &plan.Store[i])
		ids[i], docs[i].ChangedBy = docs[i].ID.id(), t.callerID
	}
	taken := make([]*keyDoc, 0, len(plan.Takes))
	for name, i := range plan.Takes {
		taken = append(taken, newKey(q, name, plan.Store[i].Key, docs[i].ID))
	}
	if err := t.takeKeys(keys, taken); err != nil {
		return res, err
	}
	replaced := map[int64]bool{}
	for _, id := range plan.Replaced(ids) {
		replaced[id] = true
	}
	// Remove first. The insert could promote a holder, which remove would still take for a
	// follower, and so leave its group without a head.
	if err := t.remove(q, keys.holdersAmong(replaced), keyHolder, false); err != nil {
		return res, err
	}
	// A message that a later one of the request replaced is never written.
	if err := t.insert(q, slices.DeleteFunc(docs, func(m *message) bool { return replaced[m.ID.id()] })); err != nil {
		return res, err
	}
	r.used = int64(len(ids))
	return plan.Result(ids), nil
}

// insert writes new messages. Those with a group start as followers, and may be promoted at once.
func (t *txn) insert(q *queueDoc, docs []*message) error {
	if len(docs) == 0 {
		return nil
	}
	if _, err := t.messages.InsertMany(t.ctx, docs); err != nil {
		return err
	}
	changes := groupChanges{}
	for _, m := range docs {
		changes.add(m)
	}
	return t.advance(q, changes, q.Now)
}
