package jeus

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/store/cursor"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// scanCursor lets a Read on Postgres resume where the queue's last Read ended, and
// so skip the dead index entries that wait for a vacuum. Package cursor explains
// the rules. The other dialects always scan from the head of the index.
type scanCursor struct {
	cursor.Cursor[scanPosition]
	// rowsRead counts the rows read since the queue was last empty.
	rowsRead atomic.Int64
}

// scanPosition is a position in one version of a queue.
type scanPosition struct {
	version int64
	// from is the lowest dm_visible_at to search, for each queued status.
	from [deletedInTx]int64
}

const (
	// cursorMaxAge is how often a Read starts from the head, to find late commits.
	cursorMaxAge = 500 * time.Millisecond
	// cursorLag, in microseconds, keeps a position behind the commits that are in progress.
	cursorLag = int64(200 * time.Millisecond / time.Microsecond)
	// backlogRows is how many rows must be read before a queue counts as having a backlog.
	// Only then is the cursor used, because fewer dead entries are cheap to scan.
	backlogRows = 1000
)

// advance moves the cursor to the last row of a committed claim.
func (sc *scanCursor) advance(c claim) {
	to, lagged := c.scan.From, c.queue.now-cursorLag
	to.version = c.queue.version
	// The priorities above the last row's have no visible rows left.
	for status := range c.last.status {
		to.from[status] = lagged
	}
	to.from[c.last.status] = min(c.last.visibleAt, lagged)
	sc.Advance(c.scan, to)
}

// scanCursors holds a cursor for each busy queue: a queue whose last Read found a
// message. Read uses that fact on every dialect, even if the cursor stays unused.
type scanCursors struct {
	byQueue sync.Map // string to *scanCursor
}

func (m *scanCursors) get(queue string) (_ *scanCursor, busy bool) {
	stored, _ := m.byQueue.Load(queue)
	sc, busy := stored.(*scanCursor)
	return sc, busy
}

// add returns the queue's cursor, and creates it if it is missing.
func (m *scanCursors) add(queue string) *scanCursor {
	if sc, ok := m.get(queue); ok {
		return sc
	}
	stored, _ := m.byQueue.LoadOrStore(queue, new(scanCursor))
	return stored.(*scanCursor)
}

func (m *scanCursors) remove(queue string) { m.byQueue.Delete(queue) }

// rewind makes the queue's next Read start from the head.
func (m *scanCursors) rewind(queue string) {
	if sc, ok := m.get(queue); ok {
		sc.Rewind()
	}
}

// lockFromCursor is like lockVisible, but resumes from the cursor if it can, and
// returns where the search started. If sc is nil, it searches from the head.
func (s *session) lockFromCursor(ctx context.Context, sc *scanCursor, q destination, limit int) (rows []delivery, scan cursor.Scan[scanPosition], err error) {
	if sc != nil {
		scan = sc.Begin(timeOf(q.now), cursor.Expiry{MaxAge: cursorMaxAge})
	}
	if scan.Resumed && scan.From.version == q.version && sc.rowsRead.Load() >= backlogRows {
		// Postgres stops the loop over the statuses at the outer LIMIT, so it locks no extra rows.
		rows, err = s.queryDeliveries(ctx, stmt(`
			SELECT found.* FROM unnest(?::bigint[]) WITH ORDINALITY AS mark (since, n), LATERAL (`+selectDeliveries+`
				WHERE dm_status = mark.n - 1 AND dt_lvid = ? AND dm_visible_at BETWEEN mark.since AND ?
				ORDER BY dm_visible_at, dm_id LIMIT ? {skip locked}) found
			LIMIT ?`, "{"+sqldb.IDList(scan.From.from[:])+"}", q.version, q.now, limit, limit))
		if err != nil || len(rows) == limit {
			return rows, scan, err
		}
	}
	rows, err = s.lockVisible(ctx, q, limit)
	return rows, scan.FromHead(), err
}
