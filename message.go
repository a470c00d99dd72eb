package queue

import (
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/deadletter"
)

// Priority is a message's urgency: the more urgent is read first. Its text form
// is its name in lower case.
type Priority = driver.Priority

// The five priorities. Normal is the zero value.
const (
	Critical Priority = driver.Critical
	High     Priority = driver.High
	Normal   Priority = driver.Normal
	Low      Priority = driver.Low
	Lowest   Priority = driver.Lowest
)

// Outgoing is a message to send. You may reuse its body and headers once the
// call has returned.
type Outgoing struct {
	// Body is any bytes, up to 8 MiB.
	Body []byte
	// Headers are up to 64 KiB of UTF-8 without NUL. Keys are case-sensitive,
	// not empty, and do not start with "oneq-".
	Headers map[string]string
	// Delay hides the message for this long after it is stored. A negative
	// delay means now, so time.Until(due) is always safe.
	Delay    time.Duration
	Priority Priority
}

// Message is a stored message. Its times are the store's, in UTC.
type Message struct {
	// ID rises with each message and is never reused within a queue.
	ID int64
	// Receipt settles this delivery. It is zero in a message from Peek.
	Receipt Receipt
	// ReadCount counts the deliveries, this one included.
	ReadCount  int
	EnqueuedAt time.Time
	// VisibleAt is when the message can next be read.
	VisibleAt time.Time
	// ArchivedAt is zero unless the message is in the archive.
	ArchivedAt time.Time
	Priority   Priority
	// Headers is nil if there are none.
	Headers map[string]string
	Body    []byte
	// Failure is nil unless the message is a dead letter.
	Failure *Failure
}

func toDriver(msgs []Outgoing) []driver.Outgoing {
	out := make([]driver.Outgoing, len(msgs))
	for i, m := range msgs {
		out[i] = driver.Outgoing{Body: m.Body, Headers: m.Headers, Delay: m.Delay, Priority: m.Priority}
	}
	return out
}

// leased is fromDriver for a message that was read, which gets a receipt.
func (q *Queue) leased(m *driver.Message) Message {
	msg := fromDriver(m)
	msg.Receipt = q.receiptOf(m.Lease)
	return msg
}

// fromDriver converts a driver's message, and removes the reserved headers from its map.
func fromDriver(m *driver.Message) Message {
	msg := Message{
		ID:         m.ID,
		ReadCount:  m.ReadCount,
		EnqueuedAt: m.EnqueuedAt.UTC(),
		VisibleAt:  m.VisibleAt.UTC(),
		ArchivedAt: m.ArchivedAt.UTC(),
		Priority:   m.Priority,
		Body:       m.Body,
	}
	if msg.Body == nil {
		msg.Body = []byte{}
	}
	if len(m.Headers) > 0 {
		msg.Failure = (*Failure)(deadletter.FailureIn(m.Headers))
		maps.DeleteFunc(m.Headers, func(key, _ string) bool { return engine.IsReserved(key) })
	}
	if len(m.Headers) > 0 {
		msg.Headers = m.Headers
	}
	return msg
}
