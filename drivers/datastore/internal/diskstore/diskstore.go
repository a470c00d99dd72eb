// Package diskstore defines how the driver asks the Badger adapter about disk space, which
// go-datastore has no interface for. It lets queues be drained on a full disk.
package diskstore

import (
	"context"
	"fmt"
	"log/slog"
	"syscall"
)

// ErrFull says that a write was refused for lack of space. The last change of
// that write, and so all of a single Put, is certainly not stored.
var ErrFull = fmt.Errorf("%w", syscall.ENOSPC)

// Store is a go-datastore store that can report and reclaim its disk space.
type Store interface {
	// Attach tells the store that a driver enforces the reserve from now on, and sets the
	// logger for the store's background failures.
	Attach(*slog.Logger)
	// DiskSpace returns the last measurement. It does no I/O and takes no lock.
	DiskSpace() DiskSpace
	// Reclaim frees the space of deleted values, and measures the disk again. It
	// is cheap if little was deleted since the last call.
	Reclaim(context.Context) error
	// CheckHealth returns nil if the store could take a small write.
	CheckHealth(context.Context) error
}

// DiskSpace is the space on a store's disk, in bytes.
type DiskSpace struct {
	// Free is how much may be written before the store refuses. It may be negative.
	Free int64
	// Reserve is the part of Free that is kept for draining the queues. New messages may
	// not use it.
	Reserve int64
}

// Low reports whether the disk is nearly full, so that space should be reclaimed as early
// as possible.
func (r DiskSpace) Low() bool { return r.Free < r.Reserve+r.Reserve/2 }
