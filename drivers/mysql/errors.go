package mysql

import (
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqldb"
)

func noQueue(queue string) error {
	return fmt.Errorf("%w: %q", driver.ErrNoQueue, queue)
}

// classifyRefusal wraps ErrInvalid or ErrTooLarge around an error that a single message may
// have caused. The core then retries each call of the batch separately.
func classifyRefusal(err error) error { return mysqldb.Invalid(mysqldb.TooLarge(err)) }

// errBusy says that an open transaction holds a lock that a Purge or Drop needs.
var errBusy = errors.New("an open transaction holds a lock")

// errStaleLease says that the fast path changed nothing because a lease was stale. The caller
// falls back to settle, which finds the stale leases.
var errStaleLease = errors.New("not every lease holds")
