package sidetable

import (
	"fmt"
	"time"
)

const year = 365 * 24 * time.Hour

// ParkedFor is added to the visibility time of a follower, which hides it from every reader,
// also from other programs. With the longest delay added, it still fits a time.Duration.
const ParkedFor = 200 * year

// A message is parked if its visibility time is between ParkedMin and ParkedMax from now. The
// upper bound leaves out a message that another program has hidden for ever.
const (
	ParkedMin = 100 * year //nolint:revive // Min is the minimum, not minutes.
	ParkedMax = ParkedFor + 20*year
)

// Unpark returns a message's own visibility time, given the stored one, and whether the message
// is a follower.
func Unpark(stored, now time.Time) (visibleAt time.Time, blocked bool) {
	if d := stored.Sub(now); d < ParkedMin || d > ParkedMax {
		return stored, false
	}
	return stored.Add(-ParkedFor), true
}

// ParkedSQL returns a condition that is true of a parked message. Both expressions are in
// microseconds.
func ParkedSQL(visibleAt, now string) string {
	return fmt.Sprintf("(%s - %s BETWEEN %d AND %d)", visibleAt, now, ParkedMin.Microseconds(), ParkedMax.Microseconds())
}
