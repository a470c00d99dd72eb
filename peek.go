package queue

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

// PeekOptions select a page of messages. The zero value is the queue's first 100.
type PeekOptions struct {
	// Archived selects the archive in place of the queue.
	Archived bool
	// After is the last ID of the page before.
	After int64
	// Max is the most messages to return, up to 10,000. Zero means 100.
	Max int
}

// Peek returns messages in ID order, hidden ones too, and changes nothing. They
// have no receipts. A page ends early once its bodies reach 64 MiB; only an
// empty one is the end.
func (q *Queue) Peek(ctx context.Context, opts PeekOptions) ([]Message, error) {
	res, err := q.engine.Peek(ctx, driver.PeekRequest{Archived: opts.Archived, After: opts.After, Max: opts.Max})
	var msgs []Message
	for _, m := range res.Messages {
		msgs = append(msgs, fromDriver(&m))
	}
	return msgs, err
}
