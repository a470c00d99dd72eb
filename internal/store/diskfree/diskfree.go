// Package diskfree measures the file system that holds a path, and sets some of
// its space aside.
package diskfree

import (
	"errors"
	"io/fs"
)

// Space is the size of a file system, in bytes.
type Space struct {
	// Free is what an ordinary user may still write. It leaves out the blocks
	// that are reserved for the superuser.
	Free  int64
	Total int64
}

// Of measures the file system that holds the directory dir, without opening
// anything. The error wraps [errors.ErrUnsupported] if the operating system or
// the file system reports no size.
func Of(dir string) (Space, error) {
	space, err := measure(dir)
	if err == nil && space.Total == 0 {
		err = errors.ErrUnsupported
	}
	if err != nil {
		return Space{}, &fs.PathError{Op: "measure the disk of", Path: dir, Err: err}
	}
	return space, nil
}

// bytesOf caps its result, because some network file systems report sizes that
// would overflow in a caller's sums.
func bytesOf(blocks, blockSize uint64) int64 {
	const most = 1 << 60
	if blockSize != 0 && blocks > most/blockSize {
		return most
	}
	return int64(blocks * blockSize)
}
