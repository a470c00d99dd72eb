package queue

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/deadletter"
)

// Forward moves up to 10,000 messages that Read or Peek returned to another queue of the same
// store, and returns how many it moved. Each is in exactly one of the two queues at all times, if
// the driver has an atomic move, as the built-in ones do. A message that was read again since,
// or is gone, is skipped.
//
// You may first change a message's Headers and Failure, and clear its Key; other changes are
// ignored. With a Failure it arrives as a dead letter. Without one it arrives as [Queue.Resend]
// would send it.
func (q *Queue) Forward(ctx context.Context, to string, msgs ...Message) (int64, error) {
	forwarded := make([]deadletter.Forwarded, len(msgs))
	for i, m := range msgs {
		forwarded[i] = deadletter.Forwarded{
			Lease: driver.Lease{ID: m.ID, ReadCount: m.ReadCount}, EnqueuedAt: m.EnqueuedAt,
			Headers: m.Headers, Failure: (*deadletter.Failure)(m.Failure), KeepsKey: m.Key != "",
		}
		if m.Receipt != (Receipt{}) {
			forwarded[i].Lease, forwarded[i].WasRead = q.leaseOf(m.Receipt), true
		}
	}
	return deadletter.Forward(ctx, &q.engine, to, forwarded)
}
