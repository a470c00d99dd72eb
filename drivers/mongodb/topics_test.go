package mongodb_test

import (
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// A new primary has every subscription that was reported, before it learns that a majority has
// them. A write that waits for no journal leaves a primary in that state for a moment.
func TestPublishReachesASubscriptionThatIsNotYetKnownToBeOnAMajority(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	create(t, o.Client, "jobs")
	queues := o.db.Collection("oneq_queues", options.Collection().SetWriteConcern(writeconcern.W1()))
	for i := range 5 {
		topic := fmt.Sprint("topic", i)
		storetest.Must(queues.UpdateOne(ctx, bson.M{"_id": "jobs"}, bson.M{"$set": bson.M{"subscription.topic": topic}}))(t)
		req := driver.PublishRequest{Topic: topic, Messages: make([]driver.Outgoing, 1), Select: func(string) []int { return []int{0} }}
		if res := storetest.Must(o.driver.Publish(ctx, req))(t); len(res.Queues) != 1 {
			t.Errorf("a Publish to %s reached %v", topic, res.Queues)
		}
	}
}

// removeSubscriptionOnPrimary makes the write of an Unsubscribe, and does not wait for a majority.
func (o observed) removeSubscriptionOnPrimary(t *testing.T, name string) {
	t.Helper()
	queues := o.db.Collection("oneq_queues", options.Collection().SetWriteConcern(writeconcern.W1()))
	storetest.Must(queues.UpdateOne(t.Context(), bson.M{"_id": name}, bson.M{"$unset": bson.M{"subscription": ""}}))(t)
}

// An election may undo an Unsubscribe until a majority has it.
func TestPublishSkipsAQueueOnlyOnceItsUnsubscribeIsOnAMajority(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	majority := o.db.Client().Database(o.db.Name(), options.Database().SetReadConcern(readconcern.Majority()))
	req := driver.PublishRequest{Topic: "news", Messages: make([]driver.Outgoing, 1), Select: func(string) []int { return []int{0} }}
	for range 5 {
		storetest.Must(o.Subscribe(ctx, queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
		o.removeSubscriptionOnPrimary(t, "jobs")
		reached := storetest.Must(o.driver.Publish(ctx, req))(t).Queues
		if len(reached) == 0 && count(t, majority, "oneq_queues", bson.M{"subscription.topic": "news"}) > 0 {
			t.Error("a Publish skipped a queue that is still subscribed on a majority")
		}
	}
}
