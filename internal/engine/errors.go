package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// Package queue exports and documents these.
var (
	ErrStaleReceipt = errors.New("stale receipt")
	ErrNoMessage    = errors.New("no such message")
	ErrClosed       = errors.New("client is closed")
)

// IsRefusal reports whether the store turned down the input, and so changed nothing.
func IsRefusal(err error) bool {
	return errors.Is(err, driver.ErrInvalid) || errors.Is(err, driver.ErrTooLarge)
}

// IsPermanent reports whether the same call would only fail again.
func IsPermanent(err error) bool {
	return IsRefusal(err) || errors.Is(err, driver.ErrNoQueue) || errors.Is(err, ErrClosed) ||
		errors.Is(err, ErrStaleReceipt) || errors.Is(err, driver.ErrFormat) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, driver.ErrNeedsMigration)
}

// IsLocked reports whether a call met another transaction's lock, and changed nothing.
func IsLocked(err error) bool {
	_, locked := errors.AsType[*driver.LockedError](err)
	return locked
}

// WithContextError adds the context's error to err if the context has ended. A store's
// client may have reported that as a broken connection, which errors.Is would not match.
func WithContextError(ctx context.Context, err error) error {
	if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) && !IsPermanent(err) {
		return fmt.Errorf("%w: %w", ended, err)
	}
	return err
}

// wrongCount is the error for a driver that returns too many or too few results.
func wrongCount(got, want int) error {
	return fmt.Errorf("the driver returned %d results for a request of %d", got, want)
}
