package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/selector"
)

const maxClientID = 255

func checkSubscription(s driver.Subscription) error {
	if err := cmp.Or(CheckPortable("topic", s.Topic), CheckPortable("queue", s.Queue)); err != nil {
		return err
	}
	if !isText(s.ClientID) || utf8.RuneCountInString(s.ClientID) > maxClientID {
		return fmt.Errorf("%w: a client ID is up to %d characters of UTF-8 without NUL", driver.ErrInvalid, maxClientID)
	}
	if _, err := selector.Parse(s.Selector); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return nil
}

// CheckSameSubscription refuses a subscription that differs from the one that its queue has.
func CheckSameSubscription(wanted, has driver.Subscription) error {
	if has == wanted {
		return nil
	}
	return fmt.Errorf("%w: queue %q already subscribes to topic %q with selector %q and client ID %q: replace that subscription to change it",
		driver.ErrInvalid, wanted.Queue, has.Topic, has.Selector, has.ClientID)
}

// Subscribe creates the subscription's queue if need be, and stores the subscription.
func (s Session) Subscribe(ctx context.Context, req driver.SubscribeRequest) error {
	_, err := callStore(ctx, s, "subscribe", func() (res driver.SubscribeResult, err error) {
		if err := cmp.Or(s.RequireTopics(), checkSubscription(req.Subscription)); err != nil {
			return res, err
		}
		if _, err := s.driver.Create(ctx, driver.CreateRequest{Queue: req.Subscription.Queue}); err != nil {
			return res, err
		}
		if res, err = s.driver.Subscribe(ctx, req); err != nil {
			return res, err
		}
		return res, CheckSameSubscription(req.Subscription, res.Subscription)
	})
	return err
}

// Unsubscribe removes the queue's subscription to the topic, if it has one.
func (s Session) Unsubscribe(ctx context.Context, topic, queue string) error {
	q := s.Queue(queue)
	_, err := CallOutsideTx(ctx, &q, "unsubscribe", func() (driver.UnsubscribeResult, error) {
		if err := cmp.Or(s.RequireTopics(), CheckPortable("topic", topic), CheckPortable("queue", queue)); err != nil {
			return driver.UnsubscribeResult{}, err
		}
		return s.driver.Unsubscribe(ctx, driver.UnsubscribeRequest{Topic: topic, Queue: queue})
	})
	return err
}

// Subscriptions returns those of a topic, or with an empty name all, sorted by topic and queue.
func (s Session) Subscriptions(ctx context.Context, topic string) ([]driver.Subscription, error) {
	res, err := callStore(ctx, s, "subscriptions", func() (driver.SubscriptionsResult, error) {
		err := s.RequireTopics()
		if err == nil && topic != "" {
			err = CheckPortable("topic", topic)
		}
		if err != nil {
			return driver.SubscriptionsResult{}, err
		}
		return s.driver.Subscriptions(ctx, driver.SubscriptionsRequest{Topic: topic})
	})
	return slices.SortedFunc(slices.Values(res.Subscriptions), func(a, b driver.Subscription) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue))
	}), err
}
