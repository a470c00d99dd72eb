package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// Failure says why a message is a dead letter.
type Failure struct {
	// Queue and ID are where the message was, and what it was called there.
	Queue string
	ID    int64
	// Attempts counts the times that a handler was given it.
	Attempts int
	// Error is the last error's text, made valid UTF-8 and cut to 8 KiB.
	Error string
	// FailedAt is the consumer's clock.
	FailedAt time.Time
}

// A failure is stored in two reserved headers, so that every driver keeps it.
// The text stands apart because JSON's escapes could make it six times as long.
const (
	failureHeader     = limits.ReservedPrefix + "failure"
	failureTextHeader = limits.ReservedPrefix + "failure-error"
	maxFailureText    = 8 << 10
)

type failureRecord struct {
	Queue    string    `json:"queue"`
	ID       int64     `json:"id"`
	Attempts int       `json:"attempts"`
	FailedAt time.Time `json:"failed_at"`
}

func failureIn(headers map[string]string) *Failure {
	stored, ok := headers[failureHeader]
	if !ok {
		return nil
	}
	var r failureRecord
	if json.Unmarshal([]byte(stored), &r) != nil {
		return nil
	}
	return &Failure{Queue: r.Queue, ID: r.ID, Attempts: r.Attempts, FailedAt: r.FailedAt, Error: headers[failureTextHeader]}
}

// resent returns a message as it is sent on, with f as its failure record.
func resent(m Message, f *Failure) driver.Outgoing {
	out := driver.Outgoing{Body: m.Body, Headers: m.Headers, Priority: m.Priority}
	if f == nil {
		return out
	}
	// Marshal fails only on a year past 9999, which neither the clock nor Unmarshal gives.
	record, _ := json.Marshal(failureRecord{Queue: f.Queue, ID: f.ID, Attempts: f.Attempts, FailedAt: f.FailedAt})
	out.Headers = map[string]string{failureHeader: string(record), failureTextHeader: storable(f.Error)}
	maps.Copy(out.Headers, m.Headers)
	return out
}

// storable makes any text fit in a header.
func storable(text string) string {
	const replacement, ellipsis = "\uFFFD", "…"
	text = strings.ReplaceAll(strings.ToValidUTF8(text, replacement), "\x00", replacement)
	if len(text) > maxFailureText {
		text = strings.ToValidUTF8(text[:maxFailureText-len(ellipsis)], "") + ellipsis
	}
	return text
}

// DeadLetterName returns the queue to which a queue's dead letters go by
// default: its name and "_dead". A name that would be too long or not portable
// is shortened, with a hash to keep it apart from others.
func DeadLetterName(queue string) string {
	if name := queue + "_dead"; limits.Portable(name) {
		return name
	}
	stem := strings.Map(func(r rune) rune {
		if limits.Portable(string(r)) {
			return r
		}
		return '_'
	}, strings.ToLower(queue))
	sum := sha256.Sum256([]byte(queue))
	suffix := fmt.Sprintf("_%x_dead", sum[:5])
	return stem[:min(len(stem), limits.Name-len(suffix))] + suffix
}

// deadLetters returns the queue's dead-letter queue, given the name that the caller chose.
func (q *Queue) deadLetters(name string) (*Queue, error) {
	name = cmp.Or(name, DeadLetterName(q.name))
	if name == q.name {
		return nil, fmt.Errorf("%w: queue %q cannot be its own dead-letter queue", ErrInvalid, name)
	}
	return q.queue(name), checkPortable("dead-letter queue", name)
}

// bury moves the parcel of one leased message to a dead-letter queue, which it creates if need be.
func (q *Queue) bury(ctx context.Context, dead *Queue, r Receipt, p *parcel) error {
	confirmLease := func() error {
		return q.trySettle(ctx, settleKey{queue: q.name, verb: verbSetVisibility, visibility: defaultVisibility}, r)
	}
	if !q.features.Move && !p.copied {
		// The copy will come before the delete, so learn first that the message is still ours.
		if err := confirmLease(); err != nil {
			return err
		}
	}
	moved, err := q.transfer(ctx, dead, p)
	if errors.Is(err, ErrNoQueue) {
		// The missing queue may be the message's own, and then no dead-letter queue is needed.
		if err := confirmLease(); err != nil {
			return err
		}
		if _, err := q.create(ctx, dead.name, createOptions{}); err != nil {
			return err
		}
		moved, err = q.transfer(ctx, dead, p)
	}
	if err == nil && moved == 0 {
		return &StaleError{Receipts: []Receipt{r}}
	}
	return err
}

// checkUsable returns why this client can neither send to the queue nor create it.
// It changes nothing, and returns nil if the driver cannot tell.
func (q *Queue) checkUsable(ctx context.Context) error {
	if !q.features.DryRun {
		return nil
	}
	_, err := call(ctx, q, "check", func() (driver.CreateResult, error) {
		return q.driver.Create(ctx, driver.CreateRequest{Queue: q.name, DryRun: true})
	})
	return err
}
