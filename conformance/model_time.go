package conformance

import (
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// The model never races the clock. Each duration is zero, or outlasts the run, or is brief: the
// step that uses it waits for its end before it looks at the store.

// span is what the model knows of a time that the store chose: it lies between two readings of the
// store's clock. Once the driver has reported the time, the span is that one instant.
type span struct {
	from, to time.Time
	// offset is the duration that was added to the present. to is zero until the step has ended.
	offset time.Duration
}

// after returns the span of the time that lies d after a call of the current step.
func (w *model) after(d time.Duration) span { return span{from: w.began.Add(d), offset: d} }

func (p span) open() bool { return p.to.IsZero() }

// distant reports whether the time lies beyond the end of the run.
func (p span) distant() bool { return p.offset >= forever }

// surelyBefore reports whether p is the earlier time, wherever the two lie in their spans.
func (p span) surelyBefore(other span) bool {
	if p.from.Equal(p.to) && other.from.Equal(other.to) {
		return p.to.Before(other.from)
	}
	return !p.open() && p.to.Add(3*tick).Before(other.from)
}

// closeSpans gives an end to the spans that the current step began.
func (w *model) closeSpans() {
	end := func(spans ...*span) {
		for _, p := range spans {
			if p.open() {
				p.to = w.now.Add(p.offset)
			}
		}
	}
	for _, q := range w.queues {
		end(&q.createdAt)
		for _, m := range slices.Concat(q.queued, q.archived) {
			end(&m.enqueuedAt, &m.visibleAt)
		}
		for _, m := range q.archived {
			end(&m.archivedAt)
		}
		for name, k := range q.keys {
			end(&k.until)
			q.keys[name] = k
		}
	}
}

// expectTime checks a time that the driver reported, and narrows the span to it.
func (s *sequence) expectTime(what string, got time.Time, want *span) {
	if want.open() {
		s.t.expectBetween(what, got, want.from, got)
		want.from = got
		return
	}
	s.t.expectBetween(what, got, want.from, want.to)
	if !want.from.Equal(want.to) {
		want.from, want.to = got, got
	}
}

func (s *sequence) readClock() {
	res, err := s.t.d.Metrics(s.t.ctx, driver.MetricsRequest{Queue: s.clockQueue})
	s.t.ok(err, "Metrics")
	s.now = res.Now
}

// brief returns d, and makes the current step wait until that much time has passed.
func (s *sequence) brief(d time.Duration) time.Duration {
	s.longestBrief = max(s.longestBrief, d)
	return d
}

func (s *sequence) outlastBriefTimes() {
	if s.longestBrief == 0 {
		return
	}
	s.readClock()
	end := s.now.Add(s.longestBrief + tick)
	s.t.sleep(s.longestBrief + tick)
	s.t.eventually("the store's clock to advance", func() bool {
		s.readClock()
		return s.now.After(end)
	})
}
