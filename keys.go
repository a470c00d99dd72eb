package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// Sent is what became of one message of [Queue.SendKeyed].
type Sent struct {
	// ID is the ID of the new message, or for a duplicate that of the message that holds the key.
	// It is zero if [Client.Move] brought the key from another store without its message.
	ID int64
	// Duplicate says that the key was held, so nothing was stored. A send that was tried again
	// after a failure may be a duplicate of its own first try.
	Duplicate bool
}

// SendKeyed is [Queue.SendBatch], and also says which messages were duplicates. The messages act
// as consecutive sends. If an open transaction has taken a key, the call waits for its outcome.
func (q *Queue) SendKeyed(ctx context.Context, msgs ...Outgoing) ([]Sent, error) {
	res, err := engine.Send(ctx, &q.engine, msgs)
	if err != nil {
		return nil, err
	}
	sent := make([]Sent, len(res.IDs))
	for i, id := range res.IDs {
		sent[i] = Sent{ID: id, Duplicate: res.Duplicate != nil && res.Duplicate[i]}
	}
	return sent, nil
}

// PublishKeyed is [Client.Publish] for one message. It also says whether the message was a
// duplicate: it reached a queue, and every queue that it reached held its key.
func (c *Client) PublishKeyed(ctx context.Context, topic string, msg Outgoing) (duplicate bool, _ error) {
	return engine.PublishOne(ctx, c.engine, topic, msg)
}

// KeyInfo describes a key that is held.
type KeyInfo struct {
	// Name is the [Outgoing.Key].
	Name string
	// ID is the ID of the message that holds the key, or zero as in [Sent].
	ID int64
	// Remaining is what is left of the key's window, and zero if it has none.
	Remaining time.Duration
}

// Keys returns a page of up to limit held keys, in byte order. A limit of zero means 100. For the
// first page, leave after empty. For each later one, pass the next that the call before returned.
// The last page has an empty next, and any page before it may be short or empty.
func (q *Queue) Keys(ctx context.Context, after string, limit int) (keys []KeyInfo, next string, err error) {
	res, err := q.engine.ListPage(ctx, driver.ListKeys, after, limit)
	for _, k := range res.Keys {
		keys = append(keys, KeyInfo(k))
	}
	return keys, res.Next, err
}
