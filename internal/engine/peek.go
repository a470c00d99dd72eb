package engine

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

const defaultPage = 100

// Peek returns one page of messages. It sets the request's Queue, and a Max of zero to 100.
func (q *Queue) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	return CallOutsideTx(ctx, q, "peek", func() (driver.PeekResult, error) {
		if req.After < 0 {
			return driver.PeekResult{}, fmt.Errorf("%w: after %d is negative", driver.ErrInvalid, req.After)
		}
		if err := CheckCount("max", req.Max); err != nil {
			return driver.PeekResult{}, err
		}
		req.Queue, req.Max = q.Name, cmp.Or(req.Max, defaultPage)
		return q.driver.Peek(ctx, req)
	})
}

// Peeked is a message as Peek found it.
type Peeked struct {
	driver.Message
	// HiddenFor is how much longer it stays hidden.
	HiddenFor time.Duration
}

// InFlight reports whether the message is leased, or waiting for a retry.
func (p Peeked) InFlight() bool { return p.HiddenFor > 0 && p.ReadCount > 0 }

func peeked(m driver.Message, now time.Time) Peeked {
	// Another program may have hidden its message for longer than a Send's delay can be.
	return Peeked{Message: m, HiddenFor: RoundUp(min(max(0, m.VisibleAt.Sub(now)), limits.Duration))}
}

// Find returns the queued message with this ID, if there is one.
func (q *Queue) Find(ctx context.Context, id int64) (m Peeked, found bool, err error) {
	res, err := q.Peek(ctx, driver.PeekRequest{After: max(id, 1) - 1, Max: 1})
	if len(res.Messages) == 0 || res.Messages[0].ID != id {
		return Peeked{}, false, err
	}
	return peeked(res.Messages[0], res.Now), true, nil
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
				page = append(page, peeked(m, res.Now))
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
