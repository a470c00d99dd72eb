package queue

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// Subscription feeds a queue with the messages published to a topic. It is
// stored, so it outlives the process and gathers messages while nothing reads.
type Subscription struct {
	// Topic is named like a queue, and needs no creating.
	Topic string
	// Queue is an ordinary queue. It has at most one subscription.
	Queue string
	// Selector is a JMS condition on headers, such as "total > 100", of up to
	// 255 characters. Empty selects every message.
	Selector string
	// ClientID is an optional label for the subscriber, of up to 255 characters.
	ClientID string
}

// SubscribeOption changes what Subscribe does.
type SubscribeOption func(*subscribeOptions)

type subscribeOptions struct {
	replace bool
}

// Replace lets a subscription take the place of a different one that its queue
// has. The queue's messages stay.
func Replace() SubscribeOption { return func(o *subscribeOptions) { o.replace = true } }

// Subscribe stores a subscription, creating its queue if need be, and returns
// the queue. Every Publish that starts afterwards, in any process, reaches it.
// Subscribing again with the same settings changes nothing; with others it is an
// [ErrInvalid], unless [Replace] is given.
func (c *Client) Subscribe(ctx context.Context, sub Subscription, opts ...SubscribeOption) (*Queue, error) {
	req := driver.SubscribeRequest{Subscription: driver.Subscription(sub), Replace: applied(opts).replace}
	if err := c.engine.Subscribe(ctx, req); err != nil {
		return nil, err
	}
	return c.Queue(sub.Queue), nil
}

// Unsubscribe stops a topic from feeding a queue, if it does. The queue's
// messages stay readable.
func (c *Client) Unsubscribe(ctx context.Context, topic, queue string) error {
	return c.engine.Unsubscribe(ctx, topic, queue)
}

// Subscriptions returns those of a topic, or with an empty name those of every
// topic, by topic and then by queue.
func (c *Client) Subscriptions(ctx context.Context, topic string) ([]Subscription, error) {
	stored, err := c.engine.Subscriptions(ctx, topic)
	if err != nil {
		return nil, err
	}
	subs := make([]Subscription, len(stored))
	for i, s := range stored {
		subs[i] = Subscription(s)
	}
	return subs, nil
}

// Publish sends each message to the queue of every subscription that selects
// it: all of that happens, or none. With no subscriber it succeeds and stores
// nothing. A key or a group applies in each queue by itself. Its limits and errors
// are those of [Queue.SendBatch].
func (c *Client) Publish(ctx context.Context, topic string, msgs ...Outgoing) error {
	return engine.Publish(ctx, c.engine, topic, msgs)
}
