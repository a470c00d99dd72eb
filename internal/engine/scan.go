package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/selector"
)

const defaultPage = 100

// ScanOptions are the PeekOptions of package queue, and a limit.
type ScanOptions struct {
	Archived bool
	After    int64
	Max      int
	State    State
	Selector string
	// Limit is the most messages to look at. Zero is no limit.
	Limit int
}

// ScanResult is the Page of package queue.
type ScanResult struct {
	Messages []Peeked
	Next     int64
	Scanned  int
	Done     bool
}

// filter validates the options, and returns the test for a message, or nil if all match.
func (o ScanOptions) filter() (func(*Peeked) bool, error) {
	switch {
	case o.After < 0:
		return nil, fmt.Errorf("%w: after %d is negative", driver.ErrInvalid, o.After)
	case o.Limit < 0:
		return nil, fmt.Errorf("%w: the limit %d on the messages to scan is negative", driver.ErrInvalid, o.Limit)
	case !slices.Contains([]State{"", Ready, Delayed, Blocked, Running, Retrying, Archived}, o.State):
		return nil, fmt.Errorf("%w: state %.40q is none of ready, delayed, blocked, running, retrying and archived", driver.ErrInvalid, o.State)
	case o.Archived && o.State != "" && o.State != Archived:
		return nil, fmt.Errorf("%w: no message in the archive is %s", driver.ErrInvalid, o.State)
	}
	if err := CheckCount("max", o.Max); err != nil || o.Selector == "" && (o.State == "" || o.State == Archived) {
		return nil, err
	}
	sel, err := selector.Parse(o.Selector)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return func(m *Peeked) bool {
		return (o.State == "" || m.State() == o.State) && sel.Match(selector.Message{Headers: m.Headers, Priority: m.Priority, Timestamp: m.EnqueuedAt})
	}, nil
}

// Scan returns the matching messages in ID order. Without a filter it takes one page from the driver.
func (q *Queue) Scan(ctx context.Context, opts ScanOptions) (ScanResult, error) {
	return CallOutsideTx(ctx, q, "peek", func() (ScanResult, error) {
		matches, err := opts.filter()
		if err != nil {
			return ScanResult{}, err
		}
		const longestPage = 1000
		most, size := cmp.Or(opts.Max, defaultPage), 0
		res := ScanResult{Next: opts.After}
		req := driver.PeekRequest{Queue: q.Name, Archived: opts.Archived || opts.State == Archived, Max: most}
		for full := false; !full; req.Max = max(most, min(4*req.Max, longestPage)) {
			if req.After = res.Next; opts.Limit > 0 {
				req.Max = min(req.Max, opts.Limit-res.Scanned)
			}
			page, err := q.driver.Peek(ctx, req)
			if err != nil {
				return ScanResult{}, err
			}
			for _, m := range page.Messages {
				if res.Next, res.Scanned = m.ID, res.Scanned+1; matches == nil || matches(&Peeked{m, page.Now}) {
					res.Messages, size = append(res.Messages, Peeked{m, page.Now}), size+len(m.Body)
				}
				if full = len(res.Messages) == most || size >= driver.ResultBytes; full {
					break
				}
			}
			res.Done = len(page.Messages) == 0
			full = full || res.Done || matches == nil || res.Scanned == opts.Limit
		}
		if len(res.Messages) > 0 {
			q.currentView(ctx, q.states.of(q.Name)) // For KnownTTL.
		}
		return res, nil
	})
}
