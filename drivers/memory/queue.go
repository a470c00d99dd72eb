package memory

import (
	"cmp"
	"container/list"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/driver"
)

type queue struct {
	backlog
	archive   archive
	createdAt time.Time
	// token keeps this queue's leases from holding in another of the same name.
	token  uint64
	lastID int64
	// subscription is zero if there is none.
	subscription driver.Subscription
}

// backlog holds each message in byID, and in either ready or hidden.
type backlog struct {
	byID index
	// ready has a line for each priority, most urgent first. Every call reveals
	// what is due before it adds anything, so appending keeps each line in the
	// order in which its messages became visible.
	ready  [driver.Critical - driver.Lowest + 1]list.List
	hidden hidden
	// delayed counts the hidden messages that were never read.
	delayed int
}

type message struct {
	driver.Message
	// inLine is its place in ready. If it is nil, heap and inHeap are its place in hidden.
	inLine *list.Element
	heap   *dueHeap
	inHeap int
}

func (m *message) before(other *message) bool {
	return cmp.Or(m.VisibleAt.Compare(other.VisibleAt), cmp.Compare(m.ID, other.ID)) < 0
}

func newQueue(now time.Time) *queue { return &queue{createdAt: now, token: rand.Uint64()} }

func (q *queue) add(out driver.Outgoing, now time.Time) int64 {
	q.lastID++
	m := &message{Message: driver.Message{
		Lease:      driver.Lease{ID: q.lastID, Token: q.token},
		EnqueuedAt: now,
		VisibleAt:  now.Add(out.Delay),
		Priority:   out.Priority,
		Headers:    out.Headers,
		Body:       out.Body,
	}}
	q.byID.add(m)
	q.place(m, now)
	return m.ID
}

// leased returns the message on which a lease holds, or nil.
func (q *queue) leased(l driver.Lease) *message {
	if m := q.byID.get(l.ID); m != nil && m.Lease == l {
		return m
	}
	return nil
}

func (q *queue) remove(m *message) {
	q.unplace(m)
	q.byID.remove(m.ID)
}

func (q *queue) line(m *message) *list.List { return &q.ready[driver.Critical-m.Priority] }

func (q *queue) place(m *message, now time.Time) {
	if !m.VisibleAt.After(now) {
		m.inLine = q.line(m).PushBack(m)
		return
	}
	q.hidden.add(m)
	if m.ReadCount == 0 {
		q.delayed++
	}
}

func (q *queue) unplace(m *message) {
	if m.inLine != nil {
		q.line(m).Remove(m.inLine)
		m.inLine = nil
		return
	}
	q.hidden.remove(m)
	if m.ReadCount == 0 {
		q.delayed--
	}
}

// putBack returns a message to its turn, which is near the head that it was read from.
func (q *queue) putBack(m *message) {
	line := q.line(m)
	for e := line.Front(); e != nil; e = e.Next() {
		if m.before(e.Value.(*message)) {
			m.inLine = line.InsertBefore(m, e)
			return
		}
	}
	m.inLine = line.PushBack(m)
}

// reveal makes visible the hidden messages that are due.
func (q *queue) reveal(now time.Time) {
	for m := q.hidden.first(); m != nil && !m.VisibleAt.After(now); m = q.hidden.first() {
		q.unplace(m)
		q.place(m, now)
	}
}

func (q *queue) visible() int { return q.byID.live - q.hidden.len() }

// next returns the visible message whose turn it is, or nil.
func (q *queue) next() *message {
	for i := range q.ready {
		if head := q.ready[i].Front(); head != nil {
			return head.Value.(*message)
		}
	}
	return nil
}

func (q *queue) measure(now time.Time) driver.MetricsResult {
	res := driver.MetricsResult{
		Visible:  int64(q.visible()),
		Delayed:  int64(q.delayed),
		InFlight: int64(q.hidden.len() - q.delayed),
		Total:    q.lastID,
		Now:      now,
	}
	if q.byID.live > 0 {
		res.Oldest, res.Newest = q.byID.first().EnqueuedAt, q.byID.last().EnqueuedAt
	}
	for i := range q.ready {
		if head := q.ready[i].Front(); head != nil {
			if at := head.Value.(*message).VisibleAt; res.OldestVisible.IsZero() || at.Before(res.OldestVisible) {
				res.OldestVisible = at
			}
		}
	}
	return res
}
