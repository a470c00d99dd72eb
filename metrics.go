package queue

import (
	"context"
	"time"
)

// Metrics describe a queue, without its archive, at one instant.
type Metrics struct {
	// Length is Visible + Delayed + InFlight.
	Length  int64
	Visible int64
	// Delayed counts the hidden messages that were never read.
	Delayed int64
	// InFlight counts the hidden messages that were read: those leased, and those waiting for a retry.
	InFlight int64
	// Total counts the messages ever sent. It is never too low, and exact unless
	// a send failed or was rolled back, or the store crashed.
	Total int64
	// NewestAge and OldestAge run from when messages were sent. They are nil if
	// the queue is empty.
	NewestAge *time.Duration
	OldestAge *time.Duration
	// OldestVisibleAge is the longest that a visible message has been ready, and
	// zero if there is none. It is the one to alert on.
	OldestVisibleAge time.Duration
	// ScrapedAt is the store's clock.
	ScrapedAt time.Time
	// Retrying is the part of InFlight that waits for a retry. The rest is running.
	Retrying int64
	// Blocked is the part of Delayed that waits behind the head of a group.
	Blocked int64
	// OldestBlockedAge runs from when the oldest blocked message was sent, and is zero if
	// there is none. It grows while a group is stuck.
	OldestBlockedAge time.Duration
}

// Metrics measures the queue. It blocks no sender or reader.
func (q *Queue) Metrics(ctx context.Context) (Metrics, error) {
	res, err := q.engine.Metrics(ctx)
	if err != nil {
		return Metrics{}, err
	}
	m := Metrics{
		Length:    res.Visible + res.Delayed + res.InFlight,
		Visible:   res.Visible,
		Delayed:   res.Delayed,
		InFlight:  res.InFlight,
		Retrying:  res.Retrying,
		Blocked:   res.Blocked,
		Total:     res.Total,
		ScrapedAt: res.Now.UTC(),
	}
	age := func(t time.Time) time.Duration { return max(0, res.Now.Sub(t)) }
	if m.Length > 0 {
		m.NewestAge, m.OldestAge = new(age(res.Newest)), new(age(res.Oldest))
	}
	if m.Visible > 0 {
		m.OldestVisibleAge = age(res.OldestVisible)
	}
	if m.Blocked > 0 {
		m.OldestBlockedAge = age(res.OldestBlocked)
	}
	return m, nil
}

// ArchiveSize counts the messages in the archive. Its cost grows with the archive, which is why
// [Queue.Metrics] leaves it out.
func (q *Queue) ArchiveSize(ctx context.Context) (int64, error) { return q.engine.ArchiveSize(ctx) }
