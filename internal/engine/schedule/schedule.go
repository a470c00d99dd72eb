// Package schedule computes a schedule's ticks, and converts a schedule to and from its record.
package schedule

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// MaxPerQueue is the most schedules that a queue can have.
const MaxPerQueue = 200

const recordPrefix = "schedule/"

// Schedule is the JSON of a schedule's record.
type Schedule struct {
	// Name is in the record's name.
	Name    string  `json:"-"`
	Cron    string  `json:"cron"`
	Zone    string  `json:"zone,omitempty"`
	Message Message `json:"message"`
	// Last is when the last tick was sent, and Next when the next is due.
	Last time.Time `json:"last,omitzero"`
	Next time.Time `json:"next"`
	// Moving stops the ticks while the schedule goes to another store.
	Moving bool `json:"moving,omitempty"`
}

// Message is the Outgoing of package queue.
type Message struct {
	Body      []byte            `json:"body,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	Delay     time.Duration     `json:"delay_ns,omitempty"`
	Priority  driver.Priority   `json:"priority,omitempty"`
	TTL       time.Duration     `json:"ttl_ns,omitempty"`
	Key       string            `json:"key,omitempty"`
	KeyWindow time.Duration     `json:"key_window_ns,omitempty"`
	Replace   bool              `json:"replace,omitempty"`
	Group     string            `json:"group,omitempty"`
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,100}$`)

// RecordName returns the name of a schedule's record, or why no schedule can have this name.
func RecordName(name string) (string, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("%w: a schedule's name is 1 to 100 of A-Z, a-z, 0-9 and _.:-, which %.64q is not", driver.ErrInvalid, name)
	}
	return recordPrefix + name, nil
}

// IsRecord reports whether a record holds a schedule.
func IsRecord(r driver.Record) bool { return strings.HasPrefix(r.Name, recordPrefix) }

// Decode returns the schedule in a record.
func Decode(r driver.Record) (Schedule, error) {
	s := Schedule{Name: strings.TrimPrefix(r.Name, recordPrefix)}
	if err := json.Unmarshal(r.Value, &s); err != nil {
		return s, fmt.Errorf("%w: schedule %q cannot be read: %w", driver.ErrFormat, s.Name, err)
	}
	return s, nil
}

// Encode returns the record's value.
func (s Schedule) Encode() ([]byte, error) { return json.Marshal(s) }

// CheckSize refuses a schedule that would not fit in a record once it has ticked.
func (s Schedule) CheckSize() error {
	const roomForTimes = 1 << 10
	value, err := s.Encode()
	if err == nil && len(value) > limits.Record-roomForTimes {
		err = fmt.Errorf("%w: the schedule takes %d bytes as JSON with its body in base64, over the limit of 255 KiB", driver.ErrTooLarge, len(value))
	}
	return err
}
