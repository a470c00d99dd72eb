package queue

import (
	"context"

	"github.com/oneq-go/queue/internal/engine"
)

// PeekOptions select a page of messages. The zero value is the queue's first 100.
type PeekOptions struct {
	// Archived selects the archive in place of the queue.
	Archived bool
	// After is the last ID of the page before.
	After int64
	// Max is the most messages to return, up to 10,000. Zero means 100.
	Max int
	// State, unless it is empty, selects the messages in that state. [Archived] selects the archive.
	State State
	// Selector, unless it is empty, is a condition on headers, as in [Subscription].
	Selector string
}

// Peek returns messages in ID order, hidden ones too, and changes nothing. They
// have no receipts. A page ends early once its bodies reach 64 MiB; only an
// empty one is the end. With a state or a selector it may scan the whole queue:
// [Queue.PeekPage] bounds that.
func (q *Queue) Peek(ctx context.Context, opts PeekOptions) ([]Message, error) {
	page, err := q.PeekPage(ctx, opts, 0)
	return page.Messages, err
}

// Page is the result of [Queue.PeekPage].
type Page struct {
	// Messages are those that matched, in ID order.
	Messages []Message
	// Next is the [PeekOptions.After] with which to go on.
	Next int64
	// Scanned counts the messages that were looked at, matching or not.
	Scanned int
	// Done says that no message follows Next. Any page before that may be short or empty.
	Done bool
}

// PeekPage is [Queue.Peek], but looks at no more than maxScan messages, and says where to go
// on. Zero is no limit.
func (q *Queue) PeekPage(ctx context.Context, opts PeekOptions, maxScan int) (Page, error) {
	res, err := q.engine.Scan(ctx, engine.ScanOptions{
		Archived: opts.Archived, After: opts.After, Max: opts.Max, State: engine.State(opts.State), Selector: opts.Selector, Limit: maxScan,
	})
	return Page{Messages: q.peeked(res.Messages...), Next: res.Next, Scanned: res.Scanned, Done: res.Done}, err
}
