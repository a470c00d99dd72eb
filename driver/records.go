package driver

import (
	"context"
	"encoding/json"
	"time"
)

// Record is a small named value that is stored with a queue. The core keeps a
// queue's settings, the state of its rate limit and its schedules in records.
//
// Create and Purge leave records alone. They end with their queue, also when
// another program drops it: a new queue of the same name has none.
type Record struct {
	// Name is 1 to 128 printable ASCII characters, and is compared exactly.
	Name string
	// Value is 1 byte to 256 KiB of any bytes. A queue has up to 250 records.
	Value []byte
	// Version is positive. The core draws a new one at random for each write.
	Version int64
}

// Swap is a compare-and-swap of one record.
type Swap struct {
	// Record is the new record. With an empty Value, the record is removed.
	Record Record
	// Old is the version that the stored record must have, or zero if there must be none.
	Old int64
}

// SettingsRecord is the name of the record that holds a queue's settings. It is the
// only one that a driver looks into, and only with [GroupConcurrency].
const SettingsRecord = "settings"

// GroupConcurrency returns how many heads each group may have, given the value of
// the queue's [SettingsRecord], or nil if it has none. It is from 1 to 10,000.
func GroupConcurrency(settings []byte) int {
	var s struct {
		N int `json:"group_concurrency"`
	}
	if json.Unmarshal(settings, &s) != nil {
		return 1
	}
	return min(max(1, s.N), 10_000)
}

// Upkeep does one bounded step of a driver's own work on a queue: it removes keys
// that are no longer held, and advances groups that have too few heads, as after
// another program deleted one. It returns the pause until its next step is due,
// which is at most two seconds while the queue has a group. Many clients may run
// it at once, and it waits for no caller's transaction.
type Upkeep func(context.Context) (pause time.Duration, err error)
