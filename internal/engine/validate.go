package engine

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/reserved"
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

// CheckHeaders refuses headers that a caller may not send.
func CheckHeaders(headers map[string]string) error {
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
		case reserved.Is(key):
			return fmt.Errorf("%w: header %.64q has the reserved prefix %q", driver.ErrInvalid, key, limits.ReservedPrefix)
		}
	}
	return nil
}

// checkLabel validates a key or a group's name, which may be empty.
func checkLabel(what, label string) error {
	switch {
	case len(label) > limits.Label:
		return fmt.Errorf("%w: a %s of %d bytes is over the limit of %d", driver.ErrInvalid, what, len(label), limits.Label)
	case !isText(label):
		return fmt.Errorf("%w: %s %.64q is not UTF-8 without NUL", driver.ErrInvalid, what, label)
	}
	return nil
}

// CleanText makes any text fit for storing: valid UTF-8, with no NUL, of at most limit bytes.
func CleanText(text string, limit int) string {
	const replacement, ellipsis = "\uFFFD", "…"
	text = strings.ReplaceAll(strings.ToValidUTF8(text, replacement), "\x00", replacement)
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
	}
	return text
}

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
