//go:build !linux

package precise

import "time"

// Timer uses Go's own timers, except on Linux.
type Timer struct{}

// NewTimer returns a timer, which the caller closes once no goroutine uses it.
func NewTimer() (*Timer, error) { return &Timer{}, nil }

// SleepUntil returns at due, or at once if due has passed.
func (*Timer) SleepUntil(due time.Time) error {
	time.Sleep(time.Until(due))
	return nil
}

// Close frees the timer.
func (*Timer) Close() error { return nil }
