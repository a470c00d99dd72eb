package datastore

import (
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// ErrCorrupt says that stored data is lost or failed its checksum. The call that meets a
// corrupt message fails with an ErrCorrupt that names the record, and removes the message
// from its queue. The next call continues with the other messages. A store's Get may wrap
// ErrCorrupt to report a value that is permanently lost.
var ErrCorrupt = errors.New("corrupt record")

// errClosed is returned after Close. Only [ImportDSQueue] can get it, because the client
// stops all other calls before they reach a closed driver.
var errClosed = errors.New("the driver is closed")

// errBufferFull tells execute to run a checkpoint, or to reserve more IDs, and then to
// retry the operation.
var errBufferFull = errors.New("the write buffer is full")

// errNotExtended tells execute to write a head with the newer format version, and then to
// retry the operation.
var errNotExtended = errors.New("could not mark the store as format 2")

// errKeysRewritten refuses a store that lists keys differently from how they were put.
// go-datastore's namespace wrapper does so: it does not add its name to a key that already
// starts with the name, yet strips the name from every key that it lists.
var errKeysRewritten = fmt.Errorf("%w: the store does not list keys as they were put, as when the prefix starts with the name of its namespace wrapper: use the store without the wrapper", driver.ErrInvalid)

// warn logs a failure that is not returned to any caller. It ignores failures caused by
// Close cancelling the writes.
func (e *engine) warn(what string, err error) {
	if e.writeCtx.Err() == nil {
		e.warnings.Warn(e.writeCtx, e.logger, what, "error", err)
	}
}
