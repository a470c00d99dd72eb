package memory

import (
	"bytes"
	"cmp"
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// instant is a Unix time in nanoseconds. It is a third of the size of a
// time.Time, and holds no pointer for the collector to follow.
type instant int64

func (t instant) add(d time.Duration) instant { return t + instant(d) }
func (t instant) time() time.Time             { return time.Unix(0, int64(t)) }

// message is a message in a queue. Its body and headers never change, so copyIn and
// copyOut can copy them outside the store's lock.
type message struct {
	id                    int64
	enqueuedAt, visibleAt instant
	headers               map[string]string
	body                  []byte
	readCount             int
	priority              driver.Priority

	// heap and heapIndex locate a hidden message. prev and next link any other message into
	// its readyList.
	heap       *dueHeap
	heapIndex  int
	prev, next *message

	extra *extra
}

// extra holds what few messages have, so that the others stay small.
type extra struct {
	// note is replaced and never changed, so copyOut can copy it outside the store's lock.
	note *driver.Note
	// key is the key that the message took, unless that has a window and so outlives it.
	key     string
	group   *memindex.Group
	blocked bool
}

func (m *message) ensureExtra() *extra {
	if m.extra == nil {
		m.extra = &extra{}
	}
	return m.extra
}

func (m *message) before(other *message) bool {
	return cmp.Or(cmp.Compare(m.visibleAt, other.visibleAt), cmp.Compare(m.id, other.id)) < 0
}

// copyIn makes messages that share no memory with the caller's request.
func copyIn(outgoing []driver.Outgoing) []*message {
	msgs := make([]*message, len(outgoing))
	for i, out := range outgoing {
		msgs[i] = &message{headers: maps.Clone(out.Headers), body: bytes.Clone(out.Body), priority: out.Priority}
	}
	return msgs
}

// toDriver returns the message's current state. The result shares the message's body,
// headers and note.
func (m *message) toDriver(token uint64) driver.Message {
	var note *driver.Note
	if m.extra != nil {
		note = m.extra.note
	}
	return driver.Message{
		Lease:      driver.Lease{ID: m.id, ReadCount: m.readCount, Token: token},
		EnqueuedAt: m.enqueuedAt.time(),
		VisibleAt:  m.visibleAt.time(),
		Priority:   m.priority,
		Headers:    m.headers,
		Body:       m.body,
		Note:       note,
		Blocked:    m.blocked(),
	}
}

// copyOut replaces each body, header map and note with a copy, so that the caller cannot
// change a stored message.
func copyOut(msgs []driver.Message) {
	for i := range msgs {
		m := &msgs[i]
		m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
		if m.Note != nil {
			m.Note = new(*m.Note)
		}
	}
}
