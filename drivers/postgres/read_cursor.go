package postgres

import (
	"cmp"
	"time"

	"github.com/oneq-go/queue/internal/store/cursor"
)

// cursorExpiry's MaxAge is as long as the driver contract lets a row be passed over.
var cursorExpiry = cursor.Expiry{MaxAge: time.Second, RefreshAfter: 750 * time.Millisecond}

const (
	// commitLag keeps the cursor behind the sends that are still committing.
	commitLag = time.Second
	// idleLag replaces commitLag for a priority in which a Read found no message. It
	// is longer because even a single sender's next commit could land behind the cursor.
	idleLag = 10 * time.Second
)

// position is a point in one priority's range of the read index.
type position struct {
	vt time.Time
	id int64
}

func (p position) compare(q position) int {
	return cmp.Or(p.vt.Compare(q.vt), cmp.Compare(p.id, q.id))
}

// positions has a position for each priority, indexed by [rank].
type positions [5]position

// columns returns the positions as the two arrays that [fromCursorSQL] takes.
func (ps *positions) columns() (times []time.Time, ids []int64) {
	times, ids = make([]time.Time, len(ps)), make([]int64, len(ps))
	for i, p := range ps {
		times[i], ids[i] = p.vt, p.id
	}
	return times, ids
}

// scanCursor remembers how far each priority has been read. It matters most while
// an old snapshot keeps vacuum from removing the index entries of claimed messages.
// Package cursor explains when a position expires or must be rewound.
type scanCursor struct{ cursor.Cursor[positions] }

// advancePast moves the cursor past a Read's claims, which must be in reading order
// and not empty. now is the server's time.
func (c *scanCursor) advancePast(scan cursor.Scan[positions], claims []claim, now time.Time) {
	if reachSizeLimit(claims) {
		// This Read locked one more row than it claimed, and other Reads may have
		// moved the cursor past that row.
		c.Rewind()
		return
	}
	next := scan.From
	for r := range rank(claims[len(claims)-1].Priority) {
		if idle := (position{vt: now.Add(-idleLag)}); idle.compare(next[r]) > 0 {
			next[r] = idle
		}
	}
	limit := position{vt: now.Add(-commitLag)}
	for _, claimed := range claims {
		r := rank(claimed.Priority)
		if claimed.position.compare(scan.From[r]) <= 0 {
			// This row was behind the cursor. More rows may be, and they must be read next.
			c.Rewind()
			return
		}
		next[r] = claimed.position
		if claimed.position.compare(limit) > 0 {
			next[r] = limit
		}
	}
	c.Advance(scan, next)
}
