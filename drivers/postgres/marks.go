package postgres

import (
	"cmp"
	"sync"
	"time"
)

const (
	// rescanEvery keeps the time for which a row behind a mark can be passed over
	// under the second that the contract allows.
	rescanEvery = 750 * time.Millisecond
	// markLag keeps a mark behind the sends that are still committing.
	markLag = time.Second
	// idleLag is the lag of a priority that had no message to put its mark on. It
	// is longer because even a lone sender's next commit could land behind it.
	idleLag = 10 * time.Second
)

// place is a position in one priority's part of the read index.
type place struct {
	vt time.Time
	id int64
}

func (p place) compare(q place) int { return cmp.Or(p.vt.Compare(q.vt), cmp.Compare(p.id, q.id)) }

// marks remember how far each priority has been read. Each message that was
// read leaves a dead entry at the head of the index, and while an old snapshot
// pins those, a search from the start visits every one.
//
// They are only a shortcut. A row can appear behind a mark, when its commit is
// slow or another reader gives it back, so reads start from the beginning every
// so often, and look behind the marks before they come up short.
type marks struct {
	mu        sync.Mutex
	places    [5]place
	rescanned time.Time
	// resets tells a read that began before a reset or a rescan to leave the
	// marks alone. It would carry them past the late rows that the rescan found.
	resets int
}

// scan is where one read starts.
type scan struct {
	resumed bool
	places  [5]place
	resets  int
}

func (m *marks) begin() scan {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.rescanned) >= rescanEvery {
		return scan{resets: m.resets}
	}
	return scan{resumed: true, places: m.places, resets: m.resets}
}

func (s scan) columns() (times []time.Time, ids []int64) {
	times, ids = make([]time.Time, len(s.places)), make([]int64, len(s.places))
	for i, p := range s.places {
		times[i], ids[i] = p.vt, p.id
	}
	return times, ids
}

// advance moves the marks past what a read claimed, given in reading order, at
// the server's time now.
func (m *marks) advance(from scan, claims []claim, now time.Time) {
	places := from.places
	for r := range rank(claims[len(claims)-1].Priority) {
		if idle := (place{vt: now.Add(-idleLag)}); idle.compare(places[r]) > 0 {
			places[r] = idle
		}
	}
	limit := place{vt: now.Add(-markLag)}
	for _, c := range claims {
		r := rank(c.Priority)
		if c.place.compare(from.places[r]) <= 0 {
			// More may lie behind the mark, and they are next in turn.
			m.reset()
			return
		}
		places[r] = c.place
		if c.place.compare(limit) > 0 {
			places[r] = limit
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resets != from.resets {
		return
	}
	m.places = places
	if !from.resumed {
		m.rescanned = time.Now()
		m.resets++
	}
}

// reset makes the next read start from the beginning.
func (m *marks) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rescanned = time.Time{}
	m.resets++
}
