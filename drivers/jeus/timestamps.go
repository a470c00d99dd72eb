package jeus

import (
	"time"

	"github.com/oneq-go/queue/internal/store/sidetable"
)

// timeOf turns a stored time into a Time, and zero into the zero Time.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

// after returns the stored time that is at least d after now, allowing for the clock's
// resolution.
func (s *store) after(now int64, d time.Duration) int64 {
	if d == 0 || d == sidetable.ParkedFor {
		// A follower with no delay of its own must be visible as soon as it is promoted.
		return now + d.Microseconds()
	}
	return now + d.Microseconds() + s.ClockTick
}

// before returns the stored time that is at least d before now, allowing for the
// clock's resolution.
func (s *store) before(now int64, d time.Duration) int64 {
	return now - s.after(0, d)
}
