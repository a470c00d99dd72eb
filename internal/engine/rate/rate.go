// Package rate is the arithmetic of a rate limit: a sliding window of recent deliveries,
// small enough to store in a record. Unlike a token bucket, it never allows more than the
// limit's count in any one period.
package rate

import (
	"encoding/binary"
	"slices"
	"time"
)

// Record is the name of the record that holds the window.
const Record = "rate"

// Limit allows Count deliveries in any period of length Per. The zero value is no limit.
type Limit struct {
	Count int
	Per   time.Duration
}

// slots is about how many entries a window has at most. Deliveries that share an entry count
// from the last of them, so the limit may be missed by one part in slots.
const slots = 100

// entry is the deliveries up to a time, in Unix microseconds by the store's clock.
type entry struct{ At, Count int64 }

// Window is the recent deliveries, oldest first.
type Window []entry

// Decode returns the window in a record's value: pairs of big-endian 64-bit numbers.
func Decode(value []byte) Window {
	w := make(Window, len(value)/binary.Size(entry{}))
	_, _ = binary.Decode(value, binary.BigEndian, w) // The window is no longer than the value.
	return w
}

// Encode returns the record's value.
func (w Window) Encode() []byte {
	value, _ := binary.Append(nil, binary.BigEndian, w) // An entry has a fixed size.
	return value
}

// current returns the entries that count at a time. An entry from more than a period ahead
// was written before the store's clock was set back, and would stop the queue for as long.
func (w Window) current(l Limit, now time.Time) Window {
	return slices.DeleteFunc(slices.Clone(w), func(e entry) bool {
		age := now.Sub(time.UnixMicro(e.At))
		return age >= l.Per || age < -max(l.Per, time.Second) || e.Count <= 0
	})
}

// Free returns how many deliveries are allowed now, and if none, how long until one is.
func (w Window) Free(l Limit, now time.Time) (n int, wait time.Duration) {
	w = w.current(l, now)
	free := int64(l.Count)
	for _, e := range w {
		free -= e.Count
	}
	if free > 0 {
		return int(free), 0
	}
	for _, e := range w {
		if wait, free = time.UnixMicro(e.At).Add(l.Per).Sub(now), free+e.Count; free > 0 {
			break
		}
	}
	return 0, wait
}

// Add returns the window after n more deliveries.
func (w Window) Add(l Limit, now time.Time, n int) Window {
	w = w.current(l, now)
	at, width := now.UnixMicro(), max(1, l.Per.Microseconds()/slots)
	if last := len(w) - 1; last >= 0 && w[last].At/width >= at/width {
		w[last] = entry{At: max(at, w[last].At), Count: w[last].Count + int64(n)}
		return w
	}
	return append(w, entry{At: at, Count: int64(n)})
}
