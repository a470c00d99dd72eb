package mongodb

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
)

// A subscription is a field of its queue's document, so it ends with the queue.

func (q *queueDoc) subscription() driver.Subscription {
	sub := q.Subscription
	return driver.Subscription{Topic: sub.Topic, Queue: q.Name, Selector: sub.Selector, ClientID: sub.ClientID}
}

func (s *store) Subscribe(ctx context.Context, req driver.SubscribeRequest) (res driver.SubscribeResult, err error) {
	sub := req.Subscription
	value := bson.M{"$literal": subscriptionDoc{Topic: sub.Topic, Selector: sub.Selector, ClientID: sub.ClientID}}
	if !req.Replace {
		value = bson.M{"$ifNull": bson.A{"$subscription", value}}
	}
	raw, err := s.queues.FindOneAndUpdate(withoutSession(ctx), bson.M{"_id": sub.Queue},
		[]bson.M{{"$set": bson.M{"subscription": value}}}, options.FindOneAndUpdate().SetReturnDocument(options.After)).Raw()
	q, err := s.decodeQueue(sub.Queue, raw, err)
	if err == nil {
		res.Subscription = q.subscription()
	}
	return res, err
}

func (s *store) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	_, err := s.queues.UpdateOne(withoutSession(ctx), bson.M{"_id": req.Queue, "subscription.topic": req.Topic}, bson.M{"$unset": bson.M{"subscription": ""}})
	return driver.UnsubscribeResult{}, err
}

// subscribers returns the queues that subscribe to a topic, or to any if it is empty.
//
// Neither of the primary's views is enough alone. Just after an election, its view of what a
// majority has may lack a subscription that its predecessor reported. Its newest writes may
// include an Unsubscribe that an election will undo. A linearizable read has neither fault, but
// waits for a majority, so it is made only if the two views differ.
func (s *store) subscribers(ctx context.Context, topic string) ([]*queueDoc, error) {
	filter := bson.M{"subscription.topic": topic}
	if topic == "" {
		filter["subscription.topic"] = bson.M{"$exists": true}
	}
	read := func(c *mongo.Collection) ([]*queueDoc, error) {
		return find[queueDoc](ctx, c, filter, options.Find().SetBatchSize(wholeBatch))
	}
	var (
		reading    errgroup.Group
		onMajority []*queueDoc
	)
	reading.Go(func() (err error) {
		onMajority, err = read(s.queues)
		return err
	})
	latest, err := read(s.latestQueues)
	if err := cmp.Or(err, reading.Wait()); err != nil {
		return nil, err
	}
	if maps.Equal(subscriptionsByQueue(latest), subscriptionsByQueue(onMajority)) {
		return latest, nil
	}
	return read(s.confirmedQueues)
}

func subscriptionsByQueue(queues []*queueDoc) map[string]driver.Subscription {
	subs := make(map[string]driver.Subscription, len(queues))
	for _, q := range queues {
		subs[q.Name] = q.subscription()
	}
	return subs
}

func (s *store) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (res driver.SubscriptionsResult, err error) {
	queues, err := s.subscribers(withoutSession(ctx), req.Topic)
	for _, q := range queues {
		res.Subscriptions = append(res.Subscriptions, q.subscription())
	}
	return res, err
}

func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	res, err := s.publish(withoutSession(ctx), req)
	return res, sendError(err, req.Tx)
}

func (s *store) publish(ctx context.Context, req driver.PublishRequest) (res driver.PublishResult, err error) {
	caller, err := s.join(ctx, req.Tx)
	if err != nil {
		return res, err
	}
	queues, err := s.subscribers(ctx, req.Topic)
	if err != nil {
		return res, err
	}
	// Reservations that run side by side share their waits for a majority.
	var reserving errgroup.Group
	reserving.SetLimit(16)
	shares, reserved := map[string][]driver.Outgoing{}, make([]*reservation, len(queues))
	for i, q := range queues {
		var share []driver.Outgoing
		for _, index := range req.Select(q.Subscription.Selector) {
			share = append(share, req.Messages[index])
		}
		if shares[q.Name] = share; len(share) == 0 {
			continue
		}
		reserving.Go(func() (err error) {
			if reserved[i], err = s.reserve(ctx, bson.M{"_id": q.Name, "parts": q.token()}, q.Name, share); errors.Is(err, driver.ErrNoQueue) {
				return nil
			}
			return err
		})
	}
	if err := reserving.Wait(); err != nil {
		return res, err
	}
	if reserved = slices.DeleteFunc(reserved, func(r *reservation) bool { return r == nil }); len(reserved) == 0 {
		return res, nil
	}
	err = s.deliver(ctx, write{caller: caller, noWait: req.NoWait}, reserved, func(t *txn) error {
		res.Queues = nil
		for _, r := range reserved {
			if _, err := t.store(r, shares[r.queue.Name]); err != nil {
				return err
			}
			if r.used > 0 {
				res.Queues = append(res.Queues, r.queue.Name)
			}
		}
		return nil
	})
	return res, err
}
