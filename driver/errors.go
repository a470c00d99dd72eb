package driver

import (
	"errors"
	"fmt"
)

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
	// ErrNeedsMigration says that the call uses a feature whose tables or columns are
	// missing, that this client could not add them, and that nothing changed. Calls
	// that do not use the feature go on working.
	ErrNeedsMigration = errors.New("the store needs a migration")
)

// LockedError is how a request with NoWait fails when another transaction holds
// a lock that it needs. Nothing has changed. The core repeats the request without
// the locked messages at once, and tries those again after a pause.
type LockedError struct {
	// IDs names the request's messages that are locked. It is empty if the lock
	// covers the whole queue, or is on a key.
	IDs []int64
}

// Error says what is locked.
func (e *LockedError) Error() string {
	if len(e.IDs) == 0 {
		return "another transaction has locked the queue or a key"
	}
	return fmt.Sprintf("another transaction has locked message %d", e.IDs[0])
}
