package memory

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/memindex"
)

type queue struct {
	backlog
	archive   archive
	createdAt time.Time
	// token is part of each lease, so that a lease is not valid in another queue of the same
	// name.
	token  uint64
	lastID int64
	// subscription is zero if there is none.
	subscription driver.Subscription
	records      map[string]driver.Record
	// concurrency is how many heads each group may have.
	concurrency int
}

// backlog is what Purge removes. It holds each message in byID, and in one of ready, hidden
// and followers.
type backlog struct {
	byID index
	// ready has a list for each priority, most urgent first. Every call runs catchUp
	// before it adds a message, so appending keeps each list in the order in which its
	// messages became visible.
	ready  [driver.Critical - driver.Lowest + 1]readyList
	hidden hiddenSet
	// followers lists the blocked messages of all groups, in ID order.
	followers readyList
	// delayed counts the hidden messages that were never read, retrying the other hidden
	// messages that have a current note, and blocked the followers.
	delayed, retrying, blocked int

	keys   memindex.Keys
	groups memindex.Groups
}

func newQueue(now instant) *queue {
	return &queue{createdAt: now.time(), token: rand.Uint64(), records: map[string]driver.Record{}, concurrency: 1}
}

func (q *queue) add(m *message, out *driver.Outgoing, now instant) int64 {
	q.lastID++
	m.id, m.enqueuedAt, m.visibleAt = q.lastID, now, now.add(out.Delay)
	q.byID.add(m)
	if out.Group == "" {
		q.link(m, now)
	} else {
		q.join(m, out.Group, now)
	}
	return m.id
}

// leased returns the lease's message, or nil if the lease is no longer valid.
func (q *queue) leased(l driver.Lease) *message {
	if m := q.byID.get(l.ID); m != nil && m.readCount == l.ReadCount && q.token == l.Token {
		return m
	}
	return nil
}

// remove takes a message out of the queue, frees its key and advances its group.
func (q *queue) remove(m *message, now instant) {
	q.unlink(m)
	q.byID.remove(m.id)
	if m.extra == nil {
		return
	}
	if m.extra.key != "" {
		q.keys.Release(m.extra.key, m.id)
	}
	if g := m.extra.group; g != nil {
		q.groups.Leave(g, m.id)
		q.advance(g, now)
	}
}

func (q *queue) readyList(m *message) *readyList { return &q.ready[driver.Critical-m.priority] }

// link adds a message to the hidden set, or to the end of its ready list if it is due.
func (q *queue) link(m *message, now instant) {
	if m.visibleAt > now {
		q.hide(m)
	} else {
		q.readyList(m).insert(m, nil)
	}
}

// hide adds a message to the hidden set, even if it is due already. The next catchUp
// then makes messages with equal times visible in ID order.
func (q *queue) hide(m *message) {
	q.hidden.add(m)
	q.countHidden(m, 1)
}

func (q *queue) countHidden(m *message, n int) {
	if m.readCount == 0 {
		q.delayed += n
	} else if m.hasCurrentNote() {
		q.retrying += n
	}
}

// unlink takes a message out of the hidden set or its list, and leaves it in byID.
func (q *queue) unlink(m *message) {
	switch {
	case m.heap != nil:
		q.hidden.remove(m)
		q.countHidden(m, -1)
	case m.blocked():
		q.followers.remove(m)
		q.blocked--
	default:
		q.readyList(m).remove(m)
	}
}

// reinsert puts a message back in order in its ready list after an Unread. The search
// starts at the head, because the message was read from there.
func (q *queue) reinsert(m *message) {
	next := q.readyList(m).head
	for next != nil && !m.before(next) {
		next = next.next
	}
	q.readyList(m).insert(m, next)
}

// catchUp does what has become due: it ends the holds on groups, removes the keys whose
// windows have ended, and moves hidden messages to the ready lists.
func (q *queue) catchUp(now instant) {
	if q.groups.Due(int64(now)) || q.keys.Due(int64(now)) {
		q.endHolds(now)
		q.keys.Prune(int64(now), math.MaxInt)
	}
	for m := q.hidden.first(); m != nil && m.visibleAt <= now; m = q.hidden.first() {
		q.unlink(m)
		q.readyList(m).insert(m, nil)
	}
}

func (q *queue) visible() int { return q.byID.live - q.hidden.len() - q.blocked }

// next returns the first visible message in reading order, or nil.
func (q *queue) next() *message {
	for i := range q.ready {
		if head := q.ready[i].head; head != nil {
			return head
		}
	}
	return nil
}
