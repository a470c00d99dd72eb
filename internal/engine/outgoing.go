package engine

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/reserved"
	"github.com/oneq-go/queue/internal/limits"
)

// Outgoing has the fields of the Outgoing of package queue.
type Outgoing = struct {
	Body      []byte
	Headers   map[string]string
	Delay     time.Duration
	Priority  driver.Priority
	TTL       time.Duration
	Key       string
	KeyWindow time.Duration
	Replace   bool
	Group     string
}

// prepareAll validates the messages of one call, and converts them for the driver.
func prepareAll[M ~Outgoing](e *Engine, msgs []M) ([]driver.Outgoing, error) {
	if err := CheckCount("the number of messages", len(msgs)); err != nil {
		return nil, err
	}
	out, total := make([]driver.Outgoing, len(msgs)), 0
	for i := range msgs {
		m := Outgoing(msgs[i])
		if err := e.prepare(&m, &out[i]); err != nil {
			if len(msgs) > 1 {
				err = fmt.Errorf("message at index %d: %w", i, err)
			}
			return nil, err
		}
		if total += sizeOf(m.Body, m.Headers); total > limits.BatchBytes {
			return nil, fmt.Errorf("%w: the batch is over the limit of 64 MiB", driver.ErrTooLarge)
		}
	}
	return out, nil
}

func (e *Engine) prepare(m *Outgoing, out *driver.Outgoing) (err error) {
	if len(m.Body) > limits.Body {
		return fmt.Errorf("%w: a body of %d bytes is over the limit of 8 MiB", driver.ErrTooLarge, len(m.Body))
	}
	if m.Priority < driver.Lowest || m.Priority > driver.Critical {
		return fmt.Errorf("%w: priority %d is none of the five", driver.ErrInvalid, m.Priority)
	}
	if err := CheckHeaders(m.Headers); err != nil {
		return err
	}
	out.Body, out.Headers, out.Priority, out.Group = m.Body, m.Headers, m.Priority, m.Group
	if m.Delay <= 0 && m.TTL == 0 && m.Key == "" && m.KeyWindow == 0 && !m.Replace && m.Group == "" {
		return nil
	}
	var ttl time.Duration
	if out.Delay, err = limits.CheckDuration("delay", max(0, m.Delay)); err != nil {
		return err
	}
	if ttl, err = limits.CheckDuration("TTL", m.TTL); err != nil {
		return err
	}
	if out.Key, err = e.checkedKey(m); err != nil {
		return err
	}
	if err := cmp.Or(checkLabel("group", m.Group), Require(m.Group == "" || e.HasGroups(), "ordered groups")); err != nil {
		return err
	}
	addReserved(out, ttl)
	return nil
}

// checkedKey returns the key that a message asks for, or nil.
func (e *Engine) checkedKey(m *Outgoing) (*driver.Key, error) {
	window, err := limits.CheckDuration("key window", m.KeyWindow)
	switch {
	case err != nil:
		return nil, err
	case m.Key == "" && (window > 0 || m.Replace):
		return nil, fmt.Errorf("%w: a key window or Replace needs a key", driver.ErrInvalid)
	case m.Key == "":
		return nil, nil
	case window > 0 && m.Replace:
		return nil, fmt.Errorf("%w: a key cannot have both a window and Replace", driver.ErrInvalid)
	}
	return &driver.Key{Name: m.Key, Window: window, Replace: m.Replace}, cmp.Or(checkLabel("key", m.Key), Require(e.HasKeys(), "deduplication keys"))
}

// addReserved gives a message a copy of the caller's headers, with the reserved ones added.
func addReserved(out *driver.Outgoing, ttl time.Duration) {
	headers := make(map[string]string, len(out.Headers)+2)
	maps.Copy(headers, out.Headers)
	if out.Delay > 0 {
		// The queue may be given a TTL later, which counts from this time.
		reserved.SetDuration(headers, reserved.Due, out.Delay)
	}
	if ttl > 0 {
		reserved.SetDuration(headers, reserved.TTL, ttl)
	}
	if out.Key != nil {
		reserved.SetKey(headers, out.Key)
	}
	if out.Group != "" {
		headers[driver.GroupHeader] = out.Group
	}
	out.Headers = headers
}

// Copy returns a stored message as a new one with the same headers, the reserved ones too. It
// asks for no key and joins no group: see [Engine.Rejoin].
func Copy(m *driver.Message) driver.Outgoing {
	headers := make(map[string]string, len(m.Headers)+3)
	maps.Copy(headers, m.Headers)
	return driver.Outgoing{Body: m.Body, Headers: headers, Priority: m.Priority}
}

// KeepDeadline makes a copy of m count as first due when m was, if it is stored at the time now.
func KeepDeadline(out *driver.Outgoing, m *driver.Message, now time.Time) {
	reserved.SetDuration(out.Headers, reserved.Due, reserved.FirstDue(m).Sub(now))
}

// Rejoin makes a copy join the group that its headers name, and take their key if that is
// free. It does nothing for a dead letter.
func (e *Engine) Rejoin(out *driver.Outgoing) {
	if len(out.Headers) == 0 {
		out.Headers = nil
	}
	if reserved.IsDeadLetter(out.Headers) {
		return
	}
	if key := reserved.Key(out.Headers); key != nil && e.HasKeys() {
		key.Optional = true
		out.Key = key
	}
	if e.HasGroups() {
		out.Group = reserved.Group(out.Headers)
	}
}
