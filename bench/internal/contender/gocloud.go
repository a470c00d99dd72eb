package contender

import (
	"context"
	"time"

	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/mempubsub"

	"github.com/oneq-go/queue/bench/internal/workload"
)

// GoCloud is gocloud.dev's mempubsub, with one subscription.
var GoCloud = Contender{Name: "mempubsub", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	lasting := context.WithoutCancel(ctx)
	topic := mempubsub.NewTopic()
	cleanup.Add(func() error { return topic.Shutdown(lasting) })
	subscription := mempubsub.NewSubscription(topic, 30*time.Second)
	cleanup.Add(func() error { return subscription.Shutdown(lasting) })
	return goCloudQueue{topic, subscription}, nil
}}

type goCloudQueue struct {
	topic        *pubsub.Topic
	subscription *pubsub.Subscription
}

func (q goCloudQueue) Send(ctx context.Context, bodies [][]byte) error {
	return oneByOne(bodies, func(body []byte) error { return q.topic.Send(ctx, &pubsub.Message{Body: body}) })
}

// Take takes one message from those that the subscription has fetched ahead.
// Its Ack does not wait.
func (q goCloudQueue) Take(ctx context.Context, _ int, got func([]byte)) (int, error) {
	m, err := q.subscription.Receive(ctx)
	if err != nil {
		return 0, err
	}
	got(m.Body)
	m.Ack()
	return 1, nil
}
