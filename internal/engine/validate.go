package engine

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// CheckPortable refuses a name that not every driver can create. what says what it names.
func CheckPortable(what, name string) error {
	if !limits.Portable(name) {
		return fmt.Errorf("%w: a %s name is 1 to %d of a-z, 0-9 and _, which %.64q is not", driver.ErrInvalid, what, limits.Name, name)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// CheckDuration refuses a duration that is out of range, and rounds it up.
func CheckDuration(what string, d time.Duration) (time.Duration, error) {
	switch {
	case d < 0:
		return 0, fmt.Errorf("%w: %s %v is negative", driver.ErrInvalid, what, d)
	case d > limits.Duration:
		return 0, fmt.Errorf("%w: %s %v is over the limit of 10 years", driver.ErrInvalid, what, d)
	}
	return RoundUp(d), nil
}

// RoundUp rounds up to the millisecond, so that nothing becomes visible early.
func RoundUp(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1).Truncate(time.Millisecond)
}

// CheckCount refuses a number of messages or receipts that one call cannot take.
func CheckCount(what string, n int) error {
	switch {
	case n < 0:
		return fmt.Errorf("%w: %s %d is negative", driver.ErrInvalid, what, n)
	case n > limits.BatchLen:
		return fmt.Errorf("%w: %s %d is over the limit of %d", driver.ErrTooLarge, what, n, limits.BatchLen)
	}
	return nil
}

// checkOutgoing validates the messages of one call, and rounds their delays in place.
func checkOutgoing(msgs []driver.Outgoing) error {
	if err := CheckCount("the number of messages", len(msgs)); err != nil {
		return err
	}
	total := 0
	for i := range msgs {
		if err := checkMessage(&msgs[i]); err != nil {
			if len(msgs) > 1 {
				err = fmt.Errorf("message at index %d: %w", i, err)
			}
			return err
		}
		if total += sizeOf(msgs[i].Body, msgs[i].Headers); total > limits.BatchBytes {
			return fmt.Errorf("%w: the batch is over the limit of 64 MiB", driver.ErrTooLarge)
		}
	}
	return nil
}

func checkMessage(m *driver.Outgoing) (err error) {
	if len(m.Body) > limits.Body {
		return fmt.Errorf("%w: a body of %d bytes is over the limit of 8 MiB", driver.ErrTooLarge, len(m.Body))
	}
	if m.Priority < driver.Lowest || m.Priority > driver.Critical {
		return fmt.Errorf("%w: priority %d is none of the five", driver.ErrInvalid, m.Priority)
	}
	if err := checkHeaders(m.Headers); err != nil {
		return err
	}
	m.Delay, err = CheckDuration("delay", max(0, m.Delay))
	return err
}

func checkHeaders(headers map[string]string) error {
	if len(headers) == 0 {
		return nil
	}
	if n := sizeOf(nil, headers); n > limits.Headers {
		return fmt.Errorf("%w: headers of %d bytes are over the limit of 64 KiB", driver.ErrTooLarge, n)
	}
	for key, value := range headers {
		switch {
		case key == "":
			return fmt.Errorf("%w: a header has an empty key", driver.ErrInvalid)
		case !isText(key) || !isText(value):
			return fmt.Errorf("%w: header %.64q is not UTF-8 without NUL", driver.ErrInvalid, key)
		case IsReserved(key):
			return fmt.Errorf("%w: header %.64q has the reserved prefix %q", driver.ErrInvalid, key, limits.ReservedPrefix)
		}
	}
	return nil
}

// IsReserved reports whether a header belongs to oneq, and not to the user.
func IsReserved(key string) bool { return strings.HasPrefix(key, limits.ReservedPrefix) }

// sizeOf is what a message counts toward the limit of a batch.
func sizeOf(body []byte, headers map[string]string) int {
	n := len(body)
	if len(headers) == 0 {
		return n // Starting to range over a map has a cost, even if it is empty.
	}
	for key, value := range headers {
		n += len(key) + len(value)
	}
	return n
}
