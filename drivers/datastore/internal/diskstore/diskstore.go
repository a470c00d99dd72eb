// Package diskstore is what the driver and the Badger adapter share beyond
// go-datastore, so that a store whose disk is full can still be drained.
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

// Store is a go-datastore store that knows its disk.
type Store interface {
	// Attach says that a driver keeps the reserve from now on, and gives the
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
	// Reserve is the part of Free that new messages must leave for draining.
	Reserve int64
}

// Low reports whether space should be reclaimed as early as possible.
func (r DiskSpace) Low() bool { return r.Free < r.Reserve+r.Reserve/2 }
