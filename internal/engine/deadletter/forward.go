package deadletter

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/reserved"
	"github.com/oneq-go/queue/internal/limits"
)

// Forwarded is a message as the caller saw it, with the headers and the failure that it is to get.
type Forwarded struct {
	// Lease has a token only if WasRead is set. Otherwise EnqueuedAt tells the message from another
	// that has the same ID.
	Lease      driver.Lease
	WasRead    bool
	EnqueuedAt time.Time
	Headers    map[string]string
	Failure    *Failure
	KeepsKey   bool
}

// Forward moves messages to another queue, in order, and returns how many.
func Forward(ctx context.Context, q *engine.Queue, to string, msgs []Forwarded) (moved int64, err error) {
	if _, err := engine.CallOutsideTx(ctx, q, "forward", func() (struct{}, error) { return struct{}{}, checkForward(q, to, msgs) }); err != nil {
		return 0, err
	}
	target := q.Queue(to)
	// A driver must not get an ID twice in one request.
	seen := map[int64]bool{}
	for len(msgs) > 0 {
		var b engine.MoveBatch
		for size := 0; len(msgs) > 0 && size < limits.BatchBytes/2; msgs = msgs[1:] {
			// The caller has not seen the reserved headers, which must be carried too.
			stored, found, err := q.Find(ctx, msgs[0].Lease.ID)
			if err != nil {
				return moved, err
			}
			if found && msgs[0].is(&stored) && !seen[stored.ID] {
				seen[stored.ID] = true
				size += len(stored.Body) + limits.Headers
				b.Add(stored.Lease, msgs[0].outgoing(q, &stored))
			}
		}
		var n int64
		err := q.WhileLocked(ctx, func(bool) (err error) {
			n, err = q.Move(ctx, &target, &b)
			return err
		})
		if moved += n; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func checkForward(q *engine.Queue, to string, msgs []Forwarded) error {
	if to == q.Name {
		return fmt.Errorf("%w: a queue cannot forward to itself", driver.ErrInvalid)
	}
	if err := engine.CheckPortable("destination queue", to); err != nil {
		return err
	}
	for _, m := range msgs {
		if err := engine.CheckHeaders(m.Headers); err != nil {
			return err
		}
		if f := m.Failure; f != nil && (len(f.Queue) > limits.Label || f.FailedAt.Year() < 0 || f.FailedAt.Year() > 9999) {
			return fmt.Errorf("%w: the failure of message %d has an impossible queue or time", driver.ErrInvalid, m.Lease.ID)
		}
	}
	return engine.CheckCount("the number of messages", len(msgs))
}

func (f *Forwarded) is(stored *engine.Peeked) bool {
	if f.WasRead {
		return f.Lease == stored.Lease
	}
	return f.Lease.ReadCount == stored.ReadCount && f.EnqueuedAt.Equal(stored.EnqueuedAt)
}

func (f *Forwarded) outgoing(q *engine.Queue, stored *engine.Peeked) driver.Outgoing {
	var out driver.Outgoing
	if f.Failure != nil {
		out = Of(&stored.Message, f.Failure, stored.Now)
	} else {
		out = engine.Copy(&stored.Message)
		delete(out.Headers, reserved.Due)
		delete(out.Headers, reserved.Failure)
		delete(out.Headers, reserved.FailureText)
	}
	if !f.KeepsKey {
		delete(out.Headers, driver.KeyHeader)
		delete(out.Headers, reserved.KeyMode)
	}
	maps.DeleteFunc(out.Headers, func(key, _ string) bool { return !reserved.Is(key) })
	maps.Copy(out.Headers, f.Headers)
	q.Rejoin(&out)
	return out
}
