// Package deadletter moves failed messages to a dead-letter queue and back, and stores
// the record of why they failed.
package deadletter

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/limits"
)

// Failure is that of package queue.
type Failure struct {
	Queue    string    `json:"queue"`
	ID       int64     `json:"id"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"-"`
	FailedAt time.Time `json:"failed_at"`
}

// A Failure is stored in two reserved headers, so that every driver keeps it. The error's
// text is not in the JSON, whose escapes could make it six times as long.
const (
	failureHeader     = limits.ReservedPrefix + "failure"
	failureTextHeader = limits.ReservedPrefix + "failure-error"
	maxFailureText    = 8 << 10
)

// FailureIn returns the Failure that a message's stored headers hold, or nil.
func FailureIn(headers map[string]string) *Failure {
	stored, ok := headers[failureHeader]
	if !ok {
		return nil
	}
	var f Failure
	if json.Unmarshal([]byte(stored), &f) != nil {
		return nil
	}
	f.Error = headers[failureTextHeader]
	return &f
}

// ToOutgoing returns a stored message as a new one, with f, which may be nil, in place of
// its reserved headers.
func ToOutgoing(m *driver.Message, f *Failure) driver.Outgoing {
	headers := map[string]string{}
	for key, value := range m.Headers {
		if !engine.IsReserved(key) {
			headers[key] = value
		}
	}
	if f != nil {
		// Marshal fails only on a year past 9999, which neither the clock nor Unmarshal gives.
		record, _ := json.Marshal(f)
		headers[failureHeader], headers[failureTextHeader] = string(record), CleanText(f.Error)
	}
	out := driver.Outgoing{Body: m.Body, Priority: m.Priority}
	if len(headers) > 0 {
		out.Headers = headers
	}
	return out
}

// CleanText makes an error's text fit in a header: valid UTF-8, with no NUL, of at most 8 KiB.
func CleanText(text string) string {
	const replacement, ellipsis = "\uFFFD", "…"
	text = strings.ReplaceAll(strings.ToValidUTF8(text, replacement), "\x00", replacement)
	if len(text) > maxFailureText {
		text = strings.ToValidUTF8(text[:maxFailureText-len(ellipsis)], "") + ellipsis
	}
	return text
}
