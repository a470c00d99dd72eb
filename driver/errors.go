package driver

import "errors"

// The errors that a driver wraps, with fmt.Errorf and %w, to tell the core
// what happened. Package queue exports the same values.
var (
	// ErrNoQueue says that the queue does not exist.
	ErrNoQueue = errors.New("no such queue")
	// ErrInvalid says that the input was refused and nothing changed.
	ErrInvalid = errors.New("invalid input")
	// ErrTooLarge says that the input is over a limit and nothing changed.
	ErrTooLarge = errors.New("too large")
	// ErrFormat says that the store was written by another program or a newer
	// release, and was left untouched.
	ErrFormat = errors.New("unknown storage format")
	// ErrNotStored says that a Send or Publish failed and certainly stored
	// nothing. If a commit may have reached the store, it must not be used.
	ErrNotStored = errors.New("not stored")
)
