package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/selector"
)

const maxClientID = 255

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

func (s Subscription) check() error {
	if err := cmp.Or(checkPortable("topic", s.Topic), checkPortable("queue", s.Queue)); err != nil {
		return err
	}
	if !isText(s.ClientID) || utf8.RuneCountInString(s.ClientID) > maxClientID {
		return fmt.Errorf("%w: a client ID is up to %d characters of UTF-8 without NUL", ErrInvalid, maxClientID)
	}
	if _, err := selector.Parse(s.Selector); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

// clashWith refuses s if its queue has another subscription.
func (s Subscription) clashWith(has Subscription) error {
	if has == s {
		return nil
	}
	return fmt.Errorf("%w: queue %q already subscribes to topic %q with selector %q and client ID %q: replace that subscription to change it",
		ErrInvalid, s.Queue, has.Topic, has.Selector, has.ClientID)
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
	return callClient(ctx, c.session, "subscribe", func() (*Queue, error) {
		if err := cmp.Or(c.hasTopics(), sub.check()); err != nil {
			return nil, err
		}
		if _, err := c.driver.Create(ctx, driver.CreateRequest{Queue: sub.Queue}); err != nil {
			return nil, err
		}
		req := driver.SubscribeRequest{Subscription: driver.Subscription(sub), Replace: applied(opts).replace}
		res, err := c.driver.Subscribe(ctx, req)
		if err != nil {
			return nil, err
		}
		return c.queue(sub.Queue), sub.clashWith(Subscription(res.Subscription))
	})
}

// Unsubscribe stops a topic from feeding a queue, if it does. The queue's
// messages stay readable.
func (c *Client) Unsubscribe(ctx context.Context, topic, queue string) error {
	_, err := callOutsideTx(ctx, c.queue(queue), "unsubscribe", func() (driver.UnsubscribeResult, error) {
		if err := cmp.Or(c.hasTopics(), checkPortable("topic", topic), checkPortable("queue", queue)); err != nil {
			return driver.UnsubscribeResult{}, err
		}
		return c.driver.Unsubscribe(ctx, driver.UnsubscribeRequest{Topic: topic, Queue: queue})
	})
	return err
}

// Subscriptions returns those of a topic, or with an empty name those of every
// topic, by topic and then by queue.
func (c *Client) Subscriptions(ctx context.Context, topic string) ([]Subscription, error) {
	return callClient(ctx, c.session, "subscriptions", func() ([]Subscription, error) {
		err := c.hasTopics()
		if err == nil && topic != "" {
			err = checkPortable("topic", topic)
		}
		if err != nil {
			return nil, err
		}
		res, err := c.driver.Subscriptions(ctx, driver.SubscriptionsRequest{Topic: topic})
		if err != nil {
			return nil, err
		}
		subs := make([]Subscription, len(res.Subscriptions))
		for i, s := range res.Subscriptions {
			subs[i] = Subscription(s)
		}
		slices.SortFunc(subs, func(a, b Subscription) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
		})
		return subs, nil
	})
}

// Publish sends each message to the queue of every subscription that selects
// it: all of that happens, or none. With no subscriber it succeeds and stores
// nothing. Its limits and errors are those of [Queue.SendBatch].
func (c *Client) Publish(ctx context.Context, topic string, msgs ...Outgoing) error {
	_, err := admit(ctx, c.session, func() ([]int64, error) {
		checked, err := checkOutgoing(msgs)
		if err = cmp.Or(c.hasTopics(), checkPortable("topic", topic), err); err != nil {
			return nil, err
		}
		return c.send(ctx, target{name: topic, topic: true}, checked)
	})
	if err != nil {
		return fmt.Errorf("topic %.64q: publish: %w", topic, err)
	}
	return nil
}

func (e *engine) hasTopics() error {
	if !e.features.Topics {
		return fmt.Errorf("%w: this driver has no topics", errors.ErrUnsupported)
	}
	return nil
}
