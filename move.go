package queue

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/internal/engine/storemove"
)

// MoveOptions choose what to move. The zero value is every queue.
type MoveOptions struct {
	// Queues, if there are any, are the only ones to move.
	Queues []string
	// Progress, if set, is called with the result so far of the queue at hand.
	Progress func(MoveResult)
}

// MoveResult says what became of one queue.
type MoveResult struct {
	Queue string
	// Moved counts the messages that are now in the destination only.
	Moved int64
	// InFlight counts those left in the source because a reader holds them or
	// they await a retry, and the rest of their groups. One that a reader took during its move is in both.
	InFlight int64
	// Subscribed says that the queue's subscription is now in the destination too.
	Subscribed bool
	// Configured says that the queue's settings were copied. A destination that has its own keeps them.
	Configured bool
	// Keys counts the keys with a window that are now held in the destination too.
	Keys int64
	// Schedules counts the schedules that are now in the destination only.
	Schedules int
}

// Move takes the messages of queues to queues of the same names in another
// store, with their bodies, headers, priorities, order of sending, remaining
// delays, deadlines, keys, groups and failure records. IDs, read counts, enqueue times, last
// errors and archives do not carry over. Subscriptions, settings, metadata and held keys are
// copied, and schedules are moved. The source keeps its queues and subscriptions, so nothing
// that is still sent there is lost. To keep groups in order, stop the source's readers first.
//
// A message is removed only once its copy is durable, so it is safe to interrupt
// Move and run it again. A crash or an error may leave up to 1,000 messages in both stores.
// Two clients on the same store are an [ErrInvalid]. After an error, the results
// still say what was moved.
func (c *Client) Move(ctx context.Context, to *Client, opts MoveOptions) ([]MoveResult, error) {
	if to == nil {
		return nil, fmt.Errorf("move: %w: the destination is nil", ErrInvalid)
	}
	var progress func(storemove.Result)
	if opts.Progress != nil {
		progress = func(r storemove.Result) { opts.Progress(MoveResult(r)) }
	}
	moved, err := storemove.Move(ctx, c.engine, to.engine, opts.Queues, progress)
	var results []MoveResult
	for _, r := range moved {
		results = append(results, MoveResult(r))
	}
	if err != nil {
		err = fmt.Errorf("move: %w", err)
	}
	return results, err
}
