package engine

import (
	"context"
	"iter"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// Peek returns one page of messages. It sets the request's Queue, and the rest must be valid.
func (q *Queue) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	return CallOutsideTx(ctx, q, "peek", func() (driver.PeekResult, error) {
		req.Queue = q.Name
		return q.driver.Peek(ctx, req)
	})
}

// Peeked is a message as Peek found it.
type Peeked struct {
	driver.Message
	// Now is the store's clock at the time.
	Now time.Time
}

// State is that of package queue.
type State string

// The states of a message.
const (
	Ready    State = "ready"
	Delayed  State = "delayed"
	Blocked  State = "blocked"
	Running  State = "running"
	Retrying State = "retrying"
	Archived State = "archived"
)

// State returns the state that the message was in.
func (p *Peeked) State() State {
	switch {
	case !p.ArchivedAt.IsZero():
		return Archived
	case p.Blocked:
		return Blocked
	case !p.VisibleAt.After(p.Now):
		return Ready
	case p.ReadCount == 0:
		return Delayed
	case p.Note != nil && p.Note.ReadCount == p.ReadCount:
		return Retrying
	}
	return Running
}

// InFlight reports whether the message is leased, or waiting for a retry.
func (p *Peeked) InFlight() bool { return p.State() == Running || p.State() == Retrying }

// HiddenFor is how much longer the message stays hidden, or if it is blocked, its own delay lasts.
func (p *Peeked) HiddenFor() time.Duration {
	// Another program may have hidden its message for longer than a Send's delay can be.
	return limits.RoundUp(min(max(0, p.VisibleAt.Sub(p.Now)), limits.Duration))
}

// Find returns the queued message with this ID, if there is one.
func (q *Queue) Find(ctx context.Context, id int64) (m Peeked, found bool, err error) {
	m, err = Call(ctx, q, "peek", func() (m Peeked, err error) {
		m, found, err = q.find(ctx, id, false)
		return m, err
	})
	return m, found, err
}

func (q *Queue) find(ctx context.Context, id int64, archived bool) (_ Peeked, found bool, _ error) {
	res, err := q.peekOne(ctx, id, archived)
	if err != nil || len(res.Messages) == 0 || res.Messages[0].ID != id {
		return Peeked{}, false, err
	}
	return Peeked{res.Messages[0], res.Now}, true, nil
}

// Pages walks the whole queue in ID order, in pages that each fit one batch.
func (q *Queue) Pages(ctx context.Context) iter.Seq2[[]Peeked, error] {
	// The size of the bodies is unknown, so pages start short, and grow while they stay under smallBytes.
	const firstLen, maxLen, smallBytes = 8, 1000, 4 << 20
	return func(yield func([]Peeked, error) bool) {
		req := driver.PeekRequest{Max: firstLen}
		for {
			res, err := q.Peek(ctx, req)
			if err != nil {
				yield(nil, err)
				return
			}
			var page []Peeked
			size := 0
			for _, m := range res.Messages {
				if size += sizeOf(m.Body, m.Headers); size > limits.BatchBytes && len(page) > 0 {
					break
				}
				page = append(page, Peeked{m, res.Now})
			}
			if len(page) == 0 || !yield(page, nil) {
				return
			}
			req.After, req.Max = page[len(page)-1].ID, max(firstLen, len(page))
			if size < smallBytes {
				req.Max = min(4*req.Max, maxLen)
			}
		}
	}
}
