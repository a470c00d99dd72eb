package memory

import (
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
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
}

// backlog holds each message in byID, and in either ready or hidden.
type backlog struct {
	byID index
	// ready has a list for each priority, most urgent first. Every call runs revealDue
	// before it adds a message, so appending keeps each list in the order in which its
	// messages became visible.
	ready  [driver.Critical - driver.Lowest + 1]readyList
	hidden hiddenSet
	// delayed counts the hidden messages that were never read.
	delayed int
}

func newQueue(now instant) *queue { return &queue{createdAt: now.time(), token: rand.Uint64()} }

func (q *queue) add(m *message, delay time.Duration, now instant) int64 {
	q.lastID++
	m.id, m.enqueuedAt, m.visibleAt = q.lastID, now, now.add(delay)
	q.byID.add(m)
	if delay > 0 {
		q.hide(m)
	} else {
		q.readyList(m).insert(m, nil)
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

func (q *queue) remove(m *message) {
	q.unlink(m)
	q.byID.remove(m.id)
}

func (q *queue) readyList(m *message) *readyList { return &q.ready[driver.Critical-m.priority] }

// hide adds a message to the hidden set, even if it is due already. The next revealDue
// then makes messages with equal times visible in ID order.
func (q *queue) hide(m *message) {
	q.hidden.add(m)
	if m.readCount == 0 {
		q.delayed++
	}
}

// unlink takes a message out of its ready list or the hidden set, and leaves it in byID.
func (q *queue) unlink(m *message) {
	if m.heap == nil {
		q.readyList(m).remove(m)
		return
	}
	q.hidden.remove(m)
	if m.readCount == 0 {
		q.delayed--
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

// revealDue moves the hidden messages that are due to the ready lists.
func (q *queue) revealDue(now instant) {
	for m := q.hidden.first(); m != nil && m.visibleAt <= now; m = q.hidden.first() {
		q.unlink(m)
		q.readyList(m).insert(m, nil)
	}
}

func (q *queue) visible() int { return q.byID.live - q.hidden.len() }

// next returns the first visible message in reading order, or nil.
func (q *queue) next() *message {
	for i := range q.ready {
		if head := q.ready[i].head; head != nil {
			return head
		}
	}
	return nil
}
