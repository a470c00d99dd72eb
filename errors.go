package queue

import (
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// The errors to test for with errors.Is. The store's own error stays reachable
// by errors.As, and what a driver cannot do is [errors.ErrUnsupported].
var (
	// ErrNoQueue says that the queue does not exist.
	ErrNoQueue = driver.ErrNoQueue
	// ErrInvalid says that a name, URL, option, header or receipt was refused.
	ErrInvalid = driver.ErrInvalid
	// ErrTooLarge says that a body, its headers or a batch is over a limit.
	ErrTooLarge = driver.ErrTooLarge
	// ErrNotStored says that a send failed and certainly stored nothing, so it
	// can be repeated with no risk of a duplicate.
	ErrNotStored = driver.ErrNotStored
	// ErrFormat says that the store was written by another program or a newer
	// release, and was left untouched.
	ErrFormat = driver.ErrFormat
	// ErrNeedsMigration says that a feature's tables are missing, and that this client's role
	// may not add them. Nothing changed, and other features work. See [Client.Migrate].
	ErrNeedsMigration = driver.ErrNeedsMigration
	// ErrNoMessage says that there is no message with the ID.
	ErrNoMessage = engine.ErrNoMessage
	// ErrStaleReceipt says that a message was read again or is gone. From
	// Delete, Archive and SetVisibility, the error is a [*StaleError].
	ErrStaleReceipt = engine.ErrStaleReceipt
	// ErrClosed says that the client is closed.
	ErrClosed = engine.ErrClosed
)

// StaleError names the receipts of a call that no longer held. The call's other
// receipts took effect.
type StaleError struct {
	Receipts []Receipt
}

// Error names the first few receipts.
func (e *StaleError) Error() string {
	const shown = 10
	var names []string
	for _, r := range e.Receipts[:min(shown, len(e.Receipts))] {
		names = append(names, fmt.Sprintf("%s (message %d)", r, r.id))
	}
	if more := len(e.Receipts) - shown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("%v: read again or gone: %s", ErrStaleReceipt, strings.Join(names, ", "))
}

// Unwrap returns [ErrStaleReceipt].
func (e *StaleError) Unwrap() error { return ErrStaleReceipt }
