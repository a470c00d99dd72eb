package datastore

import (
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// ErrCorrupt says that stored data is lost or failed its checksum. The call that
// meets a corrupt message fails with it, naming the record, and sets the message
// aside; the next call goes on with the others. A store's Get may wrap it, for a
// value that is lost for good.
var ErrCorrupt = errors.New("corrupt record")

// errClosed is for [ImportDSQueue], the one caller that the core does not keep
// from a closed driver.
var errClosed = errors.New("the driver is closed")

// errBufferFull asks for a checkpoint, or more IDs, before an operation runs again.
var errBufferFull = errors.New("the write buffer is full")

// errKeysRewritten is for go-datastore's namespace wrapper. It adds its name to no key
// that starts with it already, yet strips it from every key that it lists.
var errKeysRewritten = fmt.Errorf("%w: the store does not list keys as they were put, as when the prefix starts with the name of its namespace wrapper: use the store without the wrapper", driver.ErrInvalid)

// warn reports a failure that no caller hears of, unless Close caused it.
func (e *engine) warn(what string, err error) {
	if e.writeCtx.Err() == nil {
		e.warnings.Warn(e.logger, what, err)
	}
}
