package diskfree

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ReserveFile is the path of a file that only occupies space. A store removes it
// when another program has filled the disk, and can then still write.
type ReserveFile string

// ReserveFor returns the reserve file of the store at path. Its suffix keeps it from
// clashing with another program's file.
func ReserveFor(path string) ReserveFile { return ReserveFile(path + ".oneq-reserve") }

// Size returns the file's size, which is zero if it is missing.
func (r ReserveFile) Size() int64 { return FileSize(string(r)) }

// Grow makes the file at least size bytes long. It must not be called concurrently.
func (r ReserveFile) Grow(size int64) error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if info, err := os.Lstat(string(r)); err == nil && info.Mode().IsRegular() {
		flags, size = os.O_WRONLY|os.O_APPEND, size-info.Size()
	}
	f, err := os.OpenFile(string(r), flags, 0o644)
	if err != nil {
		return err
	}
	// Write random bytes, because zeros would take no space on a file system that
	// compresses.
	_, err = io.CopyN(f, rand.Reader, max(0, size))
	return errors.Join(err, f.Close())
}

// Release removes the file, and reports whether there was one.
func (r ReserveFile) Release() (released bool, _ error) {
	err := os.Remove(string(r))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// ReleaseIfFull calls Release if the disk has less than 1 MiB free.
func (r ReserveFile) ReleaseIfFull() (released bool, _ error) {
	if space, err := Of(filepath.Dir(string(r))); err == nil && space.Free < 1<<20 {
		return r.Release()
	}
	return false, nil
}

// FileSize returns the size of a file without opening it, or zero if it is missing.
func FileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
