package memory

import (
	"bytes"
	"cmp"
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
)

// instant is a Unix time in nanoseconds. It is a third of the size of a
// time.Time, and holds no pointer for the collector to follow.
type instant int64

func (t instant) add(d time.Duration) instant { return t + instant(d) }
func (t instant) time() time.Time             { return time.Unix(0, int64(t)) }

// message is a message in a queue. Its body and headers never change, so copies
// are made outside the lock: on the way in by adopt, and on the way out by detach.
type message struct {
	id                    int64
	enqueuedAt, visibleAt instant
	headers               map[string]string
	body                  []byte
	readCount             int
	priority              driver.Priority

	// heap and heapIndex are its place if it is hidden, and prev and next if it is ready.
	heap       *dueHeap
	heapIndex  int
	prev, next *message
}

func (m *message) before(other *message) bool {
	return cmp.Or(cmp.Compare(m.visibleAt, other.visibleAt), cmp.Compare(m.id, other.id)) < 0
}

func copyIn(outgoing []driver.Outgoing) []*message {
	msgs := make([]*message, len(outgoing))
	for i, out := range outgoing {
		msgs[i] = &message{headers: maps.Clone(out.Headers), body: bytes.Clone(out.Body), priority: out.Priority}
	}
	return msgs
}

// export returns the message as it is now, still sharing its body and headers.
func (m *message) toDriver(token uint64) driver.Message {
	return driver.Message{
		Lease:      driver.Lease{ID: m.id, ReadCount: m.readCount, Token: token},
		EnqueuedAt: m.enqueuedAt.time(),
		VisibleAt:  m.visibleAt.time(),
		Priority:   m.priority,
		Headers:    m.headers,
		Body:       m.body,
	}
}

func copyOut(msgs []driver.Message) {
	for i := range msgs {
		m := &msgs[i]
		m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
	}
}
