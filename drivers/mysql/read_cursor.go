package mysql

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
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
	turn    chan struct{}

	mu sync.Mutex
	// position is a condition on w for the messages after those locked last, or empty.
	position string
	// lap is when a search last started from the head.
	lap time.Time
	// rewinds tells a search that it may have passed rows which are free again.
	rewinds int
}

// acquire adds a Read, which calls leave once its transaction has ended.
func (cursors *scanCursors) acquire(queue string) (c *scanCursor, release func()) {
	cursors.mu.Lock()
	defer cursors.mu.Unlock()
	if c = cursors.byQueue[queue]; c == nil {
		if cursors.byQueue == nil {
			cursors.byQueue = map[string]*scanCursor{}
		}
		c = &scanCursor{turn: make(chan struct{}, 1)}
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
		c.rewind()
	}
}

// search runs lock in its turn, and marks the last of the rows that it returns.
func (c *scanCursor) search(ctx context.Context, lock func(position string) ([]row, error)) ([]row, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-time.After(searchWaitLimit):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.Lock()
	if c.position == "" || time.Since(c.lap) > cursorMaxAge {
		c.position, c.lap = "", time.Now()
	}
	position, rewinds := c.position, c.rewinds
	c.mu.Unlock()
	rows, err := lock(position)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && len(rows) > 0 && c.rewinds == rewinds {
		c.position = positionAfter(&rows[len(rows)-1])
	}
	return rows, err
}

// rewind makes the next search start from the head. It is called once rows
// behind the mark are visible and unlocked.
func (c *scanCursor) rewind() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.position = ""
	c.rewinds++
}

// positionAfter narrows due to the messages that follow last, and those of any other
// priority. Naming the priority twice lets the server make ranges of it.
func positionAfter(last *row) string {
	return fmt.Sprintf(`
		AND (w.priority <> %[1]d OR w.priority = %[1]d AND (w.next_try > %[2]s OR w.next_try = %[2]s AND w.id > %[3]d))`,
		statement.EncodePriority(last.Priority), mysqltext.Time(last.VisibleAt), last.ID)
}
