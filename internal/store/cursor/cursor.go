// Package cursor remembers how far a queue's reading index has been scanned, so
// that the next Read can start there.
//
// A claimed message leaves a dead entry at the head of the index until the server
// vacuums or purges it, and a scan from the head visits every dead entry. A cursor
// skips them. It only saves work: the server's locks keep Reads apart without it.
//
// A row can appear behind the cursor, because its commit was slow or because a
// reader locked it and gave it back. The driver contract lets such a row be passed
// over for at most a second. So a position expires (see [Expiry]), and a driver
// must do two more things:
//   - Look behind the cursor before a Read returns fewer messages than were asked for.
//   - Call [Cursor.Rewind] after an Unread, and after a Read that locked rows and did
//     not claim them all (it failed, was retried, or was cut at the size limit).
//
// A Read calls [Cursor.Begin], searches from [Scan.From] if [Scan.Resumed] and from
// the head otherwise, and passes the position after its last row to
// [Cursor.Advance]. A Read in the caller's transaction does not use the cursor,
// because it has its own snapshot and may roll back.
//
// Each driver wraps a Cursor in a type named scanCursor, which adds its own part:
//   - postgres keeps one for each table. The position is a (vt, msg_id) pair for each
//     priority, held a little behind the server's clock. It sets [Expiry.RefreshAfter].
//   - mysql keeps one for each queue while Reads of that queue overlap, and makes those
//     Reads search in turn. The position is an SQL condition on the last locked row.
//   - jeus keeps one for each busy queue on PostgreSQL, and passes the store's clock to
//     Begin. The position is the queue's version and a time for each priority. It uses
//     [Scan.FromHead] if the version has changed, if too few rows have been read for the
//     cursor to pay off, or if the resumed search found too few rows.
package cursor

import (
	"sync"
	"time"
)

// Expiry says how long a position may be used. Both times count from the start of
// the last scan from the head, because a slow scan misses rows that commit during it.
type Expiry struct {
	// MaxAge is the age at which every Read starts from the head. It must not
	// exceed a second.
	MaxAge time.Duration
	// RefreshAfter, unless zero, is an earlier age at which a single Read starts from
	// the head to renew the position, while the other Reads still use the old one.
	RefreshAfter time.Duration
}

// Cursor holds a position of type P in one queue's reading index. The zero value
// has no position. It is safe for concurrent use.
type Cursor[P any] struct {
	mu       sync.Mutex
	position P
	// headScanAt is the start time of the scan from the head that the position
	// follows from. It is zero if there is no position.
	headScanAt time.Time
	// headAttemptAt is when Begin last sent a Read to the head.
	headAttemptAt time.Time
	// generation increases with each rewind and each finished scan from the head.
	// A scan from an older generation must not advance the cursor, because it may
	// have passed rows that are now free, or late rows that the newer scan found.
	generation uint64
}

// Scan says where one Read starts.
type Scan[P any] struct {
	// Resumed is false if the Read must start from the head of the index.
	Resumed bool
	// From is the position to resume from, or the zero value if Resumed is false.
	From P

	began      time.Time
	generation uint64
}

// FromHead returns the scan to pass to [Cursor.Advance] if the Read searched from
// the head although it could have resumed.
func (s Scan[P]) FromHead() Scan[P] {
	return Scan[P]{began: s.began, generation: s.generation}
}

// Begin starts a scan. now may come from any clock, as long as all calls use the
// same clock. If that clock goes back, the scan starts from the head.
func (c *Cursor[P]) Begin(now time.Time, expiry Expiry) Scan[P] {
	c.mu.Lock()
	defer c.mu.Unlock()
	scan := Scan[P]{began: now, generation: c.generation}
	age := now.Sub(c.headScanAt)
	expired := c.headScanAt.IsZero() || age < 0 || age >= expiry.MaxAge
	if expired || expiry.RefreshAfter > 0 && now.Sub(c.headAttemptAt) >= expiry.RefreshAfter {
		c.headAttemptAt = now
		return scan
	}
	scan.Resumed, scan.From = true, c.position
	return scan
}

// Advance stores the position that a scan reached. It does nothing if the cursor
// was rewound, or another scan from the head finished, after the scan began.
func (c *Cursor[P]) Advance(scan Scan[P], to P) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.generation != scan.generation {
		return
	}
	c.position = to
	if !scan.Resumed {
		c.headScanAt = scan.began
		c.generation++
	}
}

// Rewind makes the next scan start from the head, whatever the scans that are
// running now find. Call it after the rows behind the cursor are visible and unlocked.
func (c *Cursor[P]) Rewind() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.headScanAt = time.Time{}
	c.generation++
}
