// Package settings validates a queue's settings, and converts them to and from their record.
package settings

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/rate"
	"github.com/oneq-go/queue/internal/limits"
)

// Settings are those of package queue.
type Settings struct {
	Paused           bool
	TTL, ArchiveFor  time.Duration
	Rate             rate.Limit
	GroupConcurrency int
}

// stored is the record's JSON. Durations are in milliseconds.
type stored struct {
	Paused           bool  `json:"paused,omitempty"`
	TTL              int64 `json:"ttl_ms,omitempty"`
	ArchiveFor       int64 `json:"archive_for_ms,omitempty"`
	RateCount        int   `json:"rate_count,omitempty"`
	RatePer          int64 `json:"rate_per_ms,omitempty"`
	GroupConcurrency int   `json:"group_concurrency,omitempty"`
}

var storedFields = []string{"paused", "ttl_ms", "archive_for_ms", "rate_count", "rate_per_ms", "group_concurrency"}

// None is the value of a record that holds only the defaults.
const None = "{}"

const maxRateCount, maxGroupConcurrency = 1_000_000_000, 10_000

// Checked validates settings, and rounds their durations up to the millisecond.
func Checked(s Settings) (_ Settings, err error) {
	if s.TTL, err = limits.CheckDuration("TTL", s.TTL); err != nil {
		return s, err
	}
	if s.ArchiveFor, err = limits.CheckDuration("archive retention", s.ArchiveFor); err != nil {
		return s, err
	}
	if s.Rate.Per, err = limits.CheckDuration("the rate's period", s.Rate.Per); err != nil {
		return s, err
	}
	switch {
	case s.Rate.Count < 0:
		err = fmt.Errorf("%w: the rate's count %d is negative", driver.ErrInvalid, s.Rate.Count)
	case s.Rate.Count > maxRateCount:
		err = fmt.Errorf("%w: the rate's count %d is over the limit of %d", driver.ErrInvalid, s.Rate.Count, maxRateCount)
	case s.Rate.Count > 0 && s.Rate.Per == 0:
		err = fmt.Errorf("%w: a rate of %d needs a period", driver.ErrInvalid, s.Rate.Count)
	case s.Rate.Count == 0 && s.Rate.Per > 0:
		err = fmt.Errorf("%w: a rate for each %v needs a count above zero: pause the queue to deliver nothing", driver.ErrInvalid, s.Rate.Per)
	case s.GroupConcurrency < 0 || s.GroupConcurrency > maxGroupConcurrency:
		err = fmt.Errorf("%w: group concurrency %d is not from 0 to %d", driver.ErrInvalid, s.GroupConcurrency, maxGroupConcurrency)
	}
	return s, err
}

// Decode returns the settings in a record's value. An empty value holds the defaults.
func Decode(value []byte) (Settings, error) {
	if len(value) == 0 {
		return Settings{}, nil
	}
	var v stored
	if err := json.Unmarshal(value, &v); err != nil {
		return Settings{}, fmt.Errorf("%w: the stored settings cannot be read: %w", driver.ErrFormat, err)
	}
	duration := func(ms int64) time.Duration {
		return time.Duration(min(max(0, ms), limits.Duration.Milliseconds())) * time.Millisecond
	}
	s := Settings{Paused: v.Paused, TTL: duration(v.TTL), ArchiveFor: duration(v.ArchiveFor), GroupConcurrency: v.GroupConcurrency}
	if v.RateCount > 0 && v.RatePer > 0 {
		s.Rate = rate.Limit{Count: v.RateCount, Per: duration(v.RatePer)}
	}
	return s, nil
}

// Encode returns the record's new value, given its old one. It keeps the fields that a
// later release has added. A queue whose settings have never been changed has no record. One whose
// settings are back at the defaults keeps [None], so that a Move does not copy others over them.
func Encode(s Settings, old []byte) ([]byte, error) {
	fields := map[string]json.RawMessage{}
	if len(old) > 0 {
		if err := json.Unmarshal(old, &fields); err != nil {
			return nil, err
		}
	}
	for _, name := range storedFields {
		delete(fields, name)
	}
	ours, err := json.Marshal(stored{
		Paused: s.Paused, TTL: s.TTL.Milliseconds(), ArchiveFor: s.ArchiveFor.Milliseconds(),
		RateCount: s.Rate.Count, RatePer: s.Rate.Per.Milliseconds(), GroupConcurrency: s.GroupConcurrency,
	})
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(ours, &fields); err != nil || len(fields) == 0 && len(old) == 0 {
		return nil, err
	}
	return json.Marshal(fields)
}
