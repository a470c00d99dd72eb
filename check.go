package queue

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// maxForeignName is the most bytes in the name of a queue that another program made.
const maxForeignName = 255

func checkPortable(what, name string) error {
	if !limits.Portable(name) {
		return fmt.Errorf("%w: a %s name is 1 to %d of a-z, 0-9 and _, which %.64q is not", ErrInvalid, what, limits.Name, name)
	}
	return nil
}

// checkName refuses a name that no queue in the store can have. The error is
// both ErrInvalid and ErrNoQueue, as it is once a store that takes foreign
// names has failed to find it.
func checkName(name string, features driver.Features) error {
	if features.ForeignNames && name != "" && len(name) <= maxForeignName && isText(name) {
		return nil
	}
	if err := checkPortable("queue", name); err != nil {
		return fmt.Errorf("%w: %w", ErrNoQueue, err)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// checkDuration rounds up to the millisecond, so that nothing is visible early.
func checkDuration(what string, d time.Duration) (time.Duration, error) {
	switch {
	case d < 0:
		return 0, fmt.Errorf("%w: %s %v is negative", ErrInvalid, what, d)
	case d > limits.Duration:
		return 0, fmt.Errorf("%w: %s %v is over the limit of 10 years", ErrInvalid, what, d)
	}
	return roundUp(d), nil
}

func roundUp(d time.Duration) time.Duration {
	return (d + time.Millisecond - 1).Truncate(time.Millisecond)
}

func checkCount(what string, n int) error {
	switch {
	case n < 0:
		return fmt.Errorf("%w: %s %d is negative", ErrInvalid, what, n)
	case n > limits.BatchLen:
		return fmt.Errorf("%w: %s %d is over the limit of %d", ErrTooLarge, what, n, limits.BatchLen)
	}
	return nil
}

// checkOutgoing returns the messages as a driver takes them.
func checkOutgoing(msgs []Outgoing) ([]driver.Outgoing, error) {
	if err := checkCount("the number of messages", len(msgs)); err != nil {
		return nil, err
	}
	checked := make([]driver.Outgoing, len(msgs))
	total := 0
	for i, m := range msgs {
		var err error
		if checked[i], err = checkMessage(m); err != nil {
			if len(msgs) > 1 {
				err = fmt.Errorf("message at index %d: %w", i, err)
			}
			return nil, err
		}
		if total += sizeOf(m.Body, m.Headers); total > limits.BatchBytes {
			return nil, fmt.Errorf("%w: the batch is over the limit of 64 MiB", ErrTooLarge)
		}
	}
	return checked, nil
}

func checkMessage(m Outgoing) (driver.Outgoing, error) {
	if len(m.Body) > limits.Body {
		return driver.Outgoing{}, fmt.Errorf("%w: a body of %d bytes is over the limit of 8 MiB", ErrTooLarge, len(m.Body))
	}
	if m.Priority < Lowest || m.Priority > Critical {
		return driver.Outgoing{}, fmt.Errorf("%w: priority %d is none of the five", ErrInvalid, m.Priority)
	}
	if err := checkHeaders(m.Headers); err != nil {
		return driver.Outgoing{}, err
	}
	delay, err := checkDuration("delay", max(0, m.Delay))
	return driver.Outgoing{Body: m.Body, Headers: m.Headers, Delay: delay, Priority: m.Priority}, err
}

func checkHeaders(headers map[string]string) error {
	if len(headers) == 0 {
		return nil
	}
	if n := sizeOf(nil, headers); n > limits.Headers {
		return fmt.Errorf("%w: headers of %d bytes are over the limit of 64 KiB", ErrTooLarge, n)
	}
	for key, value := range headers {
		switch {
		case key == "":
			return fmt.Errorf("%w: a header has an empty key", ErrInvalid)
		case !isText(key) || !isText(value):
			return fmt.Errorf("%w: header %.64q is not UTF-8 without NUL", ErrInvalid, key)
		case reserved(key):
			return fmt.Errorf("%w: header %.64q has the reserved prefix %q", ErrInvalid, key, limits.ReservedPrefix)
		}
	}
	return nil
}
