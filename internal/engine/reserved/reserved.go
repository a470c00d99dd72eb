// Package reserved reads and writes the headers in which the core stores a message's
// deadline, key and group. Drivers keep them like any other header.
package reserved

import (
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// The reserved headers, besides [driver.KeyHeader] and [driver.GroupHeader]. Durations are
// decimal milliseconds.
const (
	// Due is the time from the enqueue time to when the message was first due. It is
	// negative in a copy of an older message, such as a dead letter.
	Due = limits.ReservedPrefix + "due"
	// TTL is the message's own time to live.
	TTL = limits.ReservedPrefix + "ttl"
	// KeyMode is "replace", or the key's window. A key that has neither has no such header.
	KeyMode = limits.ReservedPrefix + "key-mode"
	// Failure marks a dead letter, and FailureText has its last error.
	Failure     = limits.ReservedPrefix + "failure"
	FailureText = limits.ReservedPrefix + "failure-error"
)

const replaceMode = "replace"

// Is reports whether a header belongs to oneq, and not to the user.
func Is(key string) bool { return strings.HasPrefix(key, limits.ReservedPrefix) }

// IsDeadLetter reports whether the headers are those of a dead letter, whose key, group
// and deadline have no effect.
func IsDeadLetter(headers map[string]string) bool { return headers[Failure] != "" }

// SetDuration stores a duration in a header.
func SetDuration(headers map[string]string, key string, d time.Duration) {
	headers[key] = strconv.FormatInt(d.Milliseconds(), 10)
}

// duration returns the duration in a header. One that another program garbled counts as missing.
func duration(headers map[string]string, key string) (time.Duration, bool) {
	text, ok := headers[key]
	if !ok {
		return 0, false
	}
	const century = int64(10 * limits.Duration / time.Millisecond)
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil || ms > century || ms < -century {
		return 0, false
	}
	return time.Duration(ms) * time.Millisecond, true
}

// SetKey stores a key.
func SetKey(headers map[string]string, k *driver.Key) {
	headers[driver.KeyHeader] = k.Name
	if k.Replace {
		headers[KeyMode] = replaceMode
	} else if k.Window > 0 {
		SetDuration(headers, KeyMode, k.Window)
	}
}

// Key returns the key that the headers hold, or nil.
func Key(headers map[string]string) *driver.Key {
	name := headers[driver.KeyHeader]
	if name == "" || len(name) > limits.Label {
		return nil
	}
	window, _ := duration(headers, KeyMode)
	return &driver.Key{Name: name, Replace: headers[KeyMode] == replaceMode, Window: min(max(0, window), limits.Duration)}
}

// Group returns the group that the headers name, or an empty string.
func Group(headers map[string]string) string {
	if name := headers[driver.GroupHeader]; len(name) <= limits.Label {
		return name
	}
	return ""
}

// FirstDue returns when a message was first due.
func FirstDue(m *driver.Message) time.Time {
	if offset, ok := duration(m.Headers, Due); ok {
		return m.EnqueuedAt.Add(offset)
	}
	// Other programs, and older releases, delay a message without the header. Until it is read
	// or rescheduled, its visibility time tells. That of a group's head is when it was promoted.
	var visible time.Time
	switch {
	case m.Note != nil || Group(m.Headers) != "":
	case m.ReadCount == 0:
		visible = m.VisibleAt
	case m.ReadCount == 1:
		visible = m.ReadyAt
	}
	if visible.After(m.EnqueuedAt) {
		return visible
	}
	return m.EnqueuedAt
}

// OwnTTL returns the time to live that a message was sent with, or zero.
func OwnTTL(headers map[string]string) time.Duration {
	ttl, _ := duration(headers, TTL)
	return max(0, ttl)
}

// Deadline returns when a message expires in a queue with the given default time to live,
// or the zero time if it never does. For a dead letter only the queue's counts, from its arrival.
func Deadline(m *driver.Message, queueTTL time.Duration) time.Time {
	ttl := OwnTTL(m.Headers)
	switch {
	case ttl == 0 && queueTTL == 0:
		return time.Time{}
	case IsDeadLetter(m.Headers) && queueTTL == 0:
		return time.Time{}
	case IsDeadLetter(m.Headers):
		return m.EnqueuedAt.Add(queueTTL)
	case ttl == 0:
		ttl = queueTTL
	}
	return FirstDue(m).Add(ttl)
}
