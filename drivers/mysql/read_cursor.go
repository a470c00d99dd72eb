package mysql

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/cursor"
	"github.com/oneq-go/queue/internal/store/mysqltext"
)

// Concurrent Reads would all start at the head of the queue. Each would have to skip the rows
// that the others have locked, and the dead index entries that InnoDB has not yet purged. So
// while one driver's Reads of a queue overlap, they search one at a time, and each starts
// where the previous search stopped. This only saves work: the server's locks already prevent
// two Reads from claiming the same row.

const (
	// searchWaitLimit is how long a Read waits for the search of another Read, which may be
	// stalled. After that it searches anyway.
	searchWaitLimit = 100 * time.Millisecond
	// cursorMaxAge is how often a search starts from the head again, to find messages that
	// have appeared behind the cursor through a slow commit or an undone Read.
	cursorMaxAge = 250 * time.Millisecond
)

// scanCursors holds a scanCursor for each queue that is being read.
type scanCursors struct {
	mu      sync.Mutex
	byQueue map[string]*scanCursor
}

// scanCursor is the position at which a queue's next search starts. It exists only while Reads
// of that queue overlap.
type scanCursor struct {
	// readers counts the Reads that use the cursor. It is guarded by scanCursors.mu.
	readers int
	// searching is a semaphore that lets one Read search at a time.
	searching chan struct{}
	// The position is an SQL condition for the rows after the last locked row.
	cursor.Cursor[string]
}

// acquire returns the queue's cursor for one Read. The Read must call release after its
// transaction has ended.
func (cursors *scanCursors) acquire(queue string) (c *scanCursor, release func()) {
	cursors.mu.Lock()
	defer cursors.mu.Unlock()
	if c = cursors.byQueue[queue]; c == nil {
		if cursors.byQueue == nil {
			cursors.byQueue = map[string]*scanCursor{}
		}
		c = &scanCursor{searching: make(chan struct{}, 1)}
		cursors.byQueue[queue] = c
	}
	c.readers++
	return c, func() {
		cursors.mu.Lock()
		defer cursors.mu.Unlock()
		if c.readers--; c.readers == 0 {
			delete(cursors.byQueue, queue)
		}
	}
}

// rewind makes the queue's next search start from the head.
func (cursors *scanCursors) rewind(queue string) {
	cursors.mu.Lock()
	defer cursors.mu.Unlock()
	if c := cursors.byQueue[queue]; c != nil {
		c.Rewind()
	}
}

// search waits for any other search of the queue, calls lock with the cursor's position, and
// advances the cursor past the rows that lock returns.
func (c *scanCursor) search(ctx context.Context, lock func(position string) ([]row, error)) ([]row, error) {
	select {
	case c.searching <- struct{}{}:
		defer func() { <-c.searching }()
	case <-time.After(searchWaitLimit):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	scan := c.Begin(time.Now(), cursor.Expiry{MaxAge: cursorMaxAge})
	rows, err := lock(scan.From)
	if err == nil && len(rows) > 0 {
		c.Advance(scan, positionAfter(&rows[len(rows)-1]))
	}
	return rows, err
}

// positionAfter returns a condition for fromVisible that selects the messages after last, and
// all messages of other priorities. It names the priority twice so that the server can turn it
// into index ranges.
func positionAfter(last *row) string {
	return fmt.Sprintf(`
		AND (w.priority <> %[1]d OR w.priority = %[1]d AND (w.next_try > %[2]s OR w.next_try = %[2]s AND w.id > %[3]d))`,
		statement.EncodePriority(last.Priority), mysqltext.Time(last.VisibleAt), last.ID)
}
