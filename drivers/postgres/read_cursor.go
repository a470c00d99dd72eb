package postgres

import (
	"cmp"
	"sync"
	"time"
)

const (
	// marksLife is how long the contract lets a row be passed over. It counts from
	// when a rescan began, since a slow one misses what commits while it runs.
	marksLife = time.Second
	// rescanEvery lets one read renew the marks while the others still use them.
	rescanEvery = 750 * time.Millisecond
	// commitLag keeps a mark behind the sends that are still committing.
	commitLag = time.Second
	// idleLag is the lag of a priority that had no message to put its mark on. It
	// is longer because even a lone sender's next commit could land behind it.
	idleLag = 10 * time.Second
)

// place is a position in one priority's part of the read index.
type position struct {
	vt time.Time
	id int64
}

func (p position) compare(q position) int { return cmp.Or(p.vt.Compare(q.vt), cmp.Compare(p.id, q.id)) }

// marks remember how far each priority has been read. Each message that was
// read leaves a dead entry at the head of the index, and while an old snapshot
// pins those, a search from the start visits every one.
//
// They are only a shortcut. A row can appear behind a mark, when its commit is
// slow or another reader gives it back, so reads start from the beginning every
// so often, and look behind the marks before they come up short.
type scanCursor struct {
	mu        sync.Mutex
	positions [5]position
	// rescanned is when the rescan began that the places follow from, and tried
	// when the latest one did.
	rescanned, tried time.Time
	// resets tells a read that began before a reset or a rescan to leave the
	// marks alone. It would carry them past the late rows that the rescan found.
	resets int
}

// scan is where one read starts.
type scan struct {
	began     time.Time
	resumed   bool
	positions [5]position
	resets    int
}

// begin takes the time by the client's clock.
func (m *scanCursor) begin(now time.Time) scan {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.rescanned) >= marksLife || now.Sub(m.tried) >= rescanEvery {
		m.tried = now
		return scan{began: now, resets: m.resets}
	}
	return scan{began: now, resumed: true, positions: m.positions, resets: m.resets}
}

func (s scan) columns() (times []time.Time, ids []int64) {
	times, ids = make([]time.Time, len(s.positions)), make([]int64, len(s.positions))
	for i, p := range s.positions {
		times[i], ids[i] = p.vt, p.id
	}
	return times, ids
}

// advance moves the marks past what a read claimed, given in reading order, at
// the server's time now.
func (m *scanCursor) advance(from scan, claims []claim, now time.Time) {
	if reachSizeLimit(claims) {
		// Other reads may have moved the marks past the row that this one locked and left.
		m.reset()
		return
	}
	positions := from.positions
	for r := range rank(claims[len(claims)-1].Priority) {
		if idle := (position{vt: now.Add(-idleLag)}); idle.compare(positions[r]) > 0 {
			positions[r] = idle
		}
	}
	limit := position{vt: now.Add(-commitLag)}
	for _, c := range claims {
		r := rank(c.Priority)
		if c.position.compare(from.positions[r]) <= 0 {
			// More may lie behind the mark, and they are next in turn.
			m.reset()
			return
		}
		positions[r] = c.position
		if c.position.compare(limit) > 0 {
			positions[r] = limit
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resets != from.resets {
		return
	}
	m.positions = positions
	if !from.resumed {
		m.rescanned = from.began
		m.resets++
	}
}

// reset makes the next read start from the beginning.
func (m *scanCursor) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rescanned = time.Time{}
	m.resets++
}
