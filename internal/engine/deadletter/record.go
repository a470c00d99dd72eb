// Package deadletter moves failed messages to a dead-letter queue and back, and stores
// the record of why they failed.
package deadletter

import (
	"encoding/json"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/reserved"
)

// Failure is that of package queue.
type Failure struct {
	Queue    string    `json:"queue"`
	ID       int64     `json:"id"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"-"`
	FailedAt time.Time `json:"failed_at"`
}

// MaxText is the most bytes of a Failure's error. The text has a reserved header of its own,
// because JSON's escapes could make it six times as long.
const MaxText = 8 << 10

// FailureIn returns the Failure that a message's stored headers hold, or nil.
func FailureIn(headers map[string]string) *Failure {
	stored, ok := headers[reserved.Failure]
	if !ok {
		return nil
	}
	var f Failure
	if json.Unmarshal([]byte(stored), &f) != nil {
		return nil
	}
	f.Error = headers[reserved.FailureText]
	return &f
}

// Of returns the dead letter of a message. now is the store's clock.
func Of(m *driver.Message, f *Failure, now time.Time) driver.Outgoing {
	out := engine.Copy(m)
	engine.KeepDeadline(&out, m, now)
	// Marshal fails only on a year past 9999, which the clock does not give.
	record, _ := json.Marshal(f)
	out.Headers[reserved.Failure], out.Headers[reserved.FailureText] = string(record), engine.CleanText(f.Error, MaxText)
	return out
}

// revived returns a dead letter as a new message for q, with the deadline, key and group that it had.
func revived(q *engine.Queue, m *engine.Peeked) driver.Outgoing {
	out := engine.Copy(&m.Message)
	if _, known := m.Headers[reserved.Due]; known || reserved.OwnTTL(m.Headers) > 0 {
		engine.KeepDeadline(&out, &m.Message, m.Now)
	}
	delete(out.Headers, reserved.Failure)
	delete(out.Headers, reserved.FailureText)
	q.Rejoin(&out)
	return out
}
