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

// Reads that run side by side would all start at the head of the queue, and
// each would pass over the others' locked rows and the index entries that
// InnoDB has yet to purge. So while one driver's Reads of a queue overlap, they
// search in turn, each from where the last one stopped. This only saves work:
// the server's locks keep Reads apart without it.

const (
	// searchWaitLimit is how long a Read waits for another's search, which may be stalled.
	searchWaitLimit = 100 * time.Millisecond
	// cursorMaxAge is how soon a search starts from the head again, for messages
	// that others have put behind the mark: by a slow commit, or a Read undone.
	cursorMaxAge = 250 * time.Millisecond
)

// scanCursors holds a relay for each queue that is being read.
type scanCursors struct {
	mu      sync.Mutex
	byQueue map[string]*scanCursor
}

// scanCursor lasts for as long as Reads of its queue overlap.
type scanCursor struct {
	// readers is guarded by relays.mu.
	readers int
	// searching is a semaphore that lets one Read search at a time.
	searching chan struct{}
	// The position is an SQL condition for the rows after the last locked row.
	cursor.Cursor[string]
}

// acquire adds a Read, which calls leave once its transaction has ended.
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

// rewind rewinds a queue's relay, if it has one.
func (cursors *scanCursors) rewind(queue string) {
	cursors.mu.Lock()
	defer cursors.mu.Unlock()
	if c := cursors.byQueue[queue]; c != nil {
		c.Rewind()
	}
}

// search runs lock in its turn, and marks the last of the rows that it returns.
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

// positionAfter narrows due to the messages that follow last, and those of any other
// priority. Naming the priority twice lets the server make ranges of it.
func positionAfter(last *row) string {
	return fmt.Sprintf(`
		AND (w.priority <> %[1]d OR w.priority = %[1]d AND (w.next_try > %[2]s OR w.next_try = %[2]s AND w.id > %[3]d))`,
		statement.EncodePriority(last.Priority), mysqltext.Time(last.VisibleAt), last.ID)
}
