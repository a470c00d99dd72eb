package queue

import (
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/deadletter"
	"github.com/oneq-go/queue/internal/engine/reserved"
	"github.com/oneq-go/queue/internal/limits"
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
	// TTL is how long after it is first due the message may still be delivered. Then it
	// goes to the archive. Zero means the queue's [Settings.TTL].
	TTL time.Duration
	// Key, of up to 256 bytes of UTF-8 without NUL, deduplicates. While the queue holds the
	// key, a send with it stores nothing, and returns the holder's ID with a nil error. By
	// default a key is held while its message is in the queue, through every retry.
	Key string
	// KeyWindow holds the key for this long from the send, whatever becomes of the message.
	// If every message of a call has a window, a send whose outcome is unknown is tried
	// again, and is stored exactly once.
	KeyWindow time.Duration
	// Replace holds the key until the message is first read. Until then, a send with the
	// same key and Replace takes the message's place under a new ID, which debounces.
	Replace bool
	// Group, of up to 256 bytes of UTF-8 without NUL, orders messages. One message of a
	// group is out at a time, in the order of sending, and groups take turns.
	Group string
}

// State is where a message is in its life.
type State string

// Each message is in one state.
const (
	// Ready means that a Read can return the message.
	Ready State = "ready"
	// Delayed means that it is not due yet, and has had no attempt.
	Delayed State = "delayed"
	// Blocked means that it waits behind the head of its group.
	Blocked State = "blocked"
	// Running means that a reader has its lease.
	Running State = "running"
	// Retrying means that an attempt has failed, and the next is not due yet.
	Retrying State = "retrying"
	// Archived means that it is in the archive.
	Archived State = "archived"
)

// Message is a stored message. Its times are the store's, in UTC.
type Message struct {
	// ID rises with each message and is never reused within a queue.
	ID int64
	// Receipt settles this delivery. It is zero in a message from Peek.
	Receipt Receipt
	// ReadCount counts the deliveries, this one included.
	ReadCount  int
	EnqueuedAt time.Time
	// VisibleAt is when the message can next be read, unless it is blocked.
	VisibleAt time.Time
	// ArchivedAt is zero unless the message is in the archive.
	ArchivedAt time.Time
	Priority   Priority
	// Headers is nil if there are none.
	Headers map[string]string
	Body    []byte
	// Failure is nil unless the message is a dead letter.
	Failure *Failure
	// State is the state that the message had when the call returned it. After a Read it is [Running].
	State State
	// LastError is the error of the last attempt that failed in [Queue.Consume], cut to 2 KiB. For a
	// message that expired it starts with "expired". For a dead letter it is that of its Failure.
	LastError string
	// ExpiresAt is the deadline for delivery, and zero if there is none.
	ExpiresAt time.Time
	// Key and Group are those that the message was sent with. A dead letter keeps them, and its
	// deadline, for when it is redriven. Until then they have no effect. Key is empty after a
	// Redrive, Resend or Move that found the key held, even by this message's own window.
	Key, Group string
}

// leased is fromDriver for a message that was read, which gets a receipt.
func (q *Queue) leased(m *driver.Message, queueTTL time.Duration) Message {
	msg := fromDriver(m, Running, queueTTL)
	msg.Receipt = q.receiptOf(m.Lease)
	return msg
}

func (q *Queue) peeked(found ...engine.Peeked) []Message {
	var msgs []Message
	queueTTL := q.engine.KnownTTL()
	for i := range found {
		msgs = append(msgs, fromDriver(&found[i].Message, State(found[i].State()), queueTTL))
	}
	return msgs
}

// fromDriver converts a driver's message, and removes the reserved headers from its map.
func fromDriver(m *driver.Message, state State, queueTTL time.Duration) Message {
	msg := Message{
		ID:         m.ID,
		ReadCount:  m.ReadCount,
		EnqueuedAt: m.EnqueuedAt.UTC(),
		VisibleAt:  m.VisibleAt.UTC(),
		ArchivedAt: m.ArchivedAt.UTC(),
		Priority:   m.Priority,
		Body:       m.Body,
		State:      state,
		LastError:  engine.LastError(m),
	}
	if msg.Body == nil {
		msg.Body = []byte{}
	}
	if len(m.Headers) == 0 && queueTTL == 0 {
		return msg
	}
	msg.ExpiresAt = reserved.Deadline(m, queueTTL).UTC()
	if ttl := reserved.OwnTTL(m.Headers); ttl > 0 && msg.ExpiresAt.IsZero() {
		msg.ExpiresAt = reserved.FirstDue(m).Add(ttl).UTC() // A dead letter's.
	}
	msg.Key, msg.Group = m.Headers[driver.KeyHeader], m.Headers[driver.GroupHeader]
	if msg.Failure = (*Failure)(deadletter.FailureIn(m.Headers)); msg.Failure != nil && msg.LastError == "" {
		msg.LastError = engine.CleanText(msg.Failure.Error, limits.Note)
	}
	if maps.DeleteFunc(m.Headers, func(key, _ string) bool { return reserved.Is(key) }); len(m.Headers) > 0 {
		msg.Headers = m.Headers
	}
	return msg
}
