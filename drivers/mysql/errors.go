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

// classifyRefusal marks the errors that one message may be the cause of, so that the core splits its batch.
func classifyRefusal(err error) error { return mysqldb.Invalid(mysqldb.TooLarge(err)) }

// errBusy says that an open transaction holds a lock that a Purge or Drop needs.
var errBusy = errors.New("an open transaction holds a lock")

// errStaleLease says that nothing changed, and settle must find the stale leases.
var errStaleLease = errors.New("not every lease holds")
