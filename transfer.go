package queue

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/limits"
)

// parcel is messages that leave one queue, and what they become in another.
type parcel struct {
	leases []driver.Lease
	msgs   []driver.Outgoing
	// copied says that a try stored the messages, so that another need only delete.
	copied bool
	// newIDs are the messages' IDs in the other queue, once they are there. It stays
	// nil if the driver's Move does not report them.
	newIDs []int64
}

func (p *parcel) add(l driver.Lease, m driver.Outgoing) {
	p.leases, p.msgs = append(p.leases, l), append(p.msgs, m)
}

// transfer moves a parcel to another queue, and counts the messages whose leases
// held. It is atomic within a store that can do so. Otherwise a message is
// removed only once its copy is durable, and an interruption leaves both. An atomic
// move does not wait for a lock: it may fail with a [*driver.LockedError].
func (q *Queue) transfer(ctx context.Context, to *Queue, p *parcel) (moved int64, err error) {
	if len(p.leases) == 0 {
		return 0, nil
	}
	var held []bool
	if q.engine == to.engine && q.features.Move {
		held, err = q.moveAtomically(ctx, to, p)
	} else {
		held, err = q.copyThenDelete(ctx, to, p)
	}
	for _, ok := range held {
		if ok {
			moved++
		}
	}
	return moved, err
}

func (q *Queue) moveAtomically(ctx context.Context, to *Queue, p *parcel) ([]bool, error) {
	return callOutsideTx(ctx, q, fmt.Sprintf("move to %q", to.name), func() ([]bool, error) {
		res, err := q.driver.Move(ctx, driver.MoveRequest{
			Queue: q.name, Leases: p.leases, To: to.name, Messages: p.msgs, NoWait: q.features.NoWait,
		})
		if err != nil {
			return nil, err
		}
		if len(res.Held) != len(p.leases) {
			return nil, miscount(len(res.Held), len(p.leases))
		}
		p.newIDs = res.IDs
		q.rooms.wake(to.name, len(p.msgs))
		return res.Held, nil
	})
}

func (q *Queue) copyThenDelete(ctx context.Context, to *Queue, p *parcel) ([]bool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Stopping between the two steps doubles messages, so give them time to finish.
	ctx, cancel := outlasting(ctx, batch.Grace)
	defer cancel()
	_, err := callOutsideTx(ctx, to, "send", func() (driver.FlushResult, error) {
		if !p.copied {
			ids, err := to.send(ctx, target{name: to.name}, p.msgs)
			if err != nil {
				return driver.FlushResult{}, err
			}
			p.copied, p.newIDs = true, ids
		}
		return to.driver.Flush(ctx, driver.FlushRequest{})
	})
	if err != nil {
		return nil, err
	}
	return call(ctx, q, string(verbDelete), func() ([]bool, error) {
		return q.settleLeases(ctx, settleKey{queue: q.name, verb: verbDelete}, p.leases)
	})
}

// resting is a message as Peek found it.
type resting struct {
	Message
	lease driver.Lease
	// hidden is how much longer it stays hidden.
	hidden time.Duration
}

func (r resting) inFlight() bool { return r.hidden > 0 && r.ReadCount > 0 }

func restingOf(m driver.Message, now time.Time) resting {
	// Another program's message may be hidden for longer than ours can be.
	hidden, _ := checkDuration("delay", min(max(0, m.VisibleAt.Sub(now)), limits.Duration))
	return resting{Message: fromDriver(&m), lease: m.Lease, hidden: hidden}
}

// pages walks the whole queue in ID order, in pages that fit one batch.
func (q *Queue) pages(ctx context.Context) iter.Seq2[[]resting, error] {
	// Bodies are of unknown size, so pages start small and grow while they stay light.
	const firstLen, maxLen, lightBytes = 8, 1000, 4 << 20
	return func(yield func([]resting, error) bool) {
		opts := PeekOptions{Max: firstLen}
		for {
			res, err := q.peek(ctx, opts)
			if err != nil {
				yield(nil, err)
				return
			}
			var page []resting
			size := 0
			for _, m := range res.Messages {
				if size += sizeOf(m.Body, m.Headers); size > limits.BatchBytes && len(page) > 0 {
					break
				}
				page = append(page, restingOf(m, res.Now))
			}
			if len(page) == 0 || !yield(page, nil) {
				return
			}
			opts.After, opts.Max = page[len(page)-1].ID, max(firstLen, len(page))
			if size < lightBytes {
				opts.Max = min(4*opts.Max, maxLen)
			}
		}
	}
}
