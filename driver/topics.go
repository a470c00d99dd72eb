package driver

// Subscription feeds a queue from a topic. Topics need no creating, and their
// names are separate from the names of queues.
type Subscription struct {
	Topic string
	Queue string
	// Selector and ClientID are up to 255 characters of UTF-8 without NUL, and
	// may be empty. A driver stores them exactly and never interprets them.
	Selector string
	ClientID string
}

// SubscribeRequest holds a subscription to store.
type SubscribeRequest struct {
	Subscription Subscription
	// Replace lets it take the place of the one that its queue has.
	Replace bool
}

// SubscribeResult holds the subscription that the queue has after the call.
type SubscribeResult struct {
	Subscription Subscription
}

// UnsubscribeRequest names a subscription to remove.
type UnsubscribeRequest struct {
	Topic string
	Queue string
}

// UnsubscribeResult has no fields yet.
type UnsubscribeResult struct{}

// SubscriptionsRequest names a topic, or with an empty name all of them.
type SubscriptionsRequest struct {
	Topic string
}

// SubscriptionsResult holds the subscriptions asked for.
type SubscriptionsResult struct {
	Subscriptions []Subscription
}

// PublishRequest holds the messages of one or more callers.
type PublishRequest struct {
	Topic    string
	Messages []Outgoing
	// Select returns the indexes in Messages, rising, of those that a
	// subscription with this selector gets. It does no I/O, and may be called
	// any number of times. The driver must not change the slice.
	Select func(selector string) []int
	Tx     Tx
	// NoWait is as in [SendRequest].
	NoWait bool
}

// PublishResult names the queues that got at least one message, duplicates aside.
type PublishResult struct {
	Queues []string
}
