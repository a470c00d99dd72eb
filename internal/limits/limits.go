// Package limits holds the contract's limits, for the core, the drivers and
// the command to share.
package limits

import (
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
)

const (
	// Body is the most bytes in a message's body.
	Body = 8 << 20
	// Headers is the most bytes in a message's header keys and values together.
	Headers = 64 << 10
	// BatchLen is the most messages or receipts in one call.
	BatchLen = 10_000
	// BatchBytes is the most bytes of bodies and headers in one call.
	BatchBytes = 64 << 20
	// Duration is the longest delay or visibility time: ten years, with as many
	// leap days as they can hold.
	Duration = (10*365 + 3) * 24 * time.Hour
	// Name is the length of the longest portable name, which is pgmq's.
	Name = 47
	// Label is the most bytes in a deduplication key or a group's name.
	Label = 256
	// Note is the most bytes in a note's text.
	Note = 2 << 10
	// Record is the most bytes in a record's value.
	Record = 256 << 10
	// Shards is the most parts that a queue is spread over.
	Shards = 64
	// ReservedPrefix starts the header keys that users cannot set.
	ReservedPrefix = "oneq-"
)

// Portable reports whether every driver can create a queue of this name.
func Portable(name string) bool {
	for _, c := range []byte(name) {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '_' {
			return false
		}
	}
	return len(name) >= 1 && len(name) <= Name
}

// CheckDuration refuses a duration that is out of range, and rounds it up.
func CheckDuration(what string, d time.Duration) (time.Duration, error) {
	switch {
	case d < 0:
		return 0, fmt.Errorf("%w: %s %v is negative", driver.ErrInvalid, what, d)
	case d > Duration:
		return 0, fmt.Errorf("%w: %s %v is over the limit of 10 years", driver.ErrInvalid, what, d)
	}
	return RoundUp(d), nil
}

// RoundUp rounds up to the millisecond, so that nothing becomes visible early.
func RoundUp(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1).Truncate(time.Millisecond)
}
