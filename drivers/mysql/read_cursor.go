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
	// longestTurn is how long a Read waits for another's search, which may be stalled.
	longestTurn = 100 * time.Millisecond
	// longestLap is how soon a search starts from the head again, for messages
	// that others have put behind the mark: by a slow commit, or a Read undone.
	longestLap = 250 * time.Millisecond
)

// relays holds a relay for each queue that is being read.
type relays struct {
	mu      sync.Mutex
	byQueue map[string]*relay
}

// relay lasts for as long as Reads of its queue overlap.
type relay struct {
	// readers is guarded by relays.mu.
	readers int
	turn    chan struct{}

	mu sync.Mutex
	// mark is a condition on w for the messages after those locked last, or empty.
	mark string
	// lap is when a search last started from the head.
	lap time.Time
	// rewinds tells a search that it may have passed rows which are free again.
	rewinds int
}

// join adds a Read, which calls leave once its transaction has ended.
func (rs *relays) join(queue string) (r *relay, leave func()) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r = rs.byQueue[queue]; r == nil {
		if rs.byQueue == nil {
			rs.byQueue = map[string]*relay{}
		}
		r = &relay{turn: make(chan struct{}, 1)}
		rs.byQueue[queue] = r
	}
	r.readers++
	return r, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		if r.readers--; r.readers == 0 {
			delete(rs.byQueue, queue)
		}
	}
}

// rewind rewinds a queue's relay, if it has one.
func (rs *relays) rewind(queue string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byQueue[queue]; r != nil {
		r.rewind()
	}
}

// search runs lock in its turn, and marks the last of the rows that it returns.
func (r *relay) search(ctx context.Context, lock func(mark string) ([]row, error)) ([]row, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-time.After(longestTurn):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	if r.mark == "" || time.Since(r.lap) > longestLap {
		r.mark, r.lap = "", time.Now()
	}
	mark, rewinds := r.mark, r.rewinds
	r.mu.Unlock()
	rows, err := lock(mark)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && len(rows) > 0 && r.rewinds == rewinds {
		r.mark = after(&rows[len(rows)-1])
	}
	return rows, err
}

// rewind makes the next search start from the head. It is called once rows
// behind the mark are visible and unlocked.
func (r *relay) rewind() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mark = ""
	r.rewinds++
}

// after narrows due to the messages that follow last, and those of any other
// priority. Naming the priority twice lets the server make ranges of it.
func after(last *row) string {
	return fmt.Sprintf(`
		AND (w.priority <> %[1]d OR w.priority = %[1]d AND (w.next_try > %[2]s OR w.next_try = %[2]s AND w.id > %[3]d))`,
		statement.EncodePriority(last.Priority), mysqltext.Time(last.VisibleAt), last.ID)
}
