package badger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
)

const canAllocate = true

// allocate preallocates the disk blocks of a range of a file, and changes neither the
// file's content nor its length. It returns false and no error if the file system does not
// support preallocation.
func allocate(path string, flag int, from, to int64) (allocated bool, err error) {
	f, err := os.OpenFile(path, os.O_RDWR|flag, 0o600)
	if err == nil {
		defer f.Close()
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, from, to-from)
		}
	}
	switch {
	case err == nil || errors.Is(err, errors.ErrUnsupported):
		return err == nil, nil
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT):
		return false, fmt.Errorf("%w: allocate %q: %w", diskstore.ErrFull, path, err)
	default:
		return false, fmt.Errorf("allocate %q: %w", path, err)
	}
}

func allocatedBytes(info fs.FileInfo) int64 {
	return info.Sys().(*syscall.Stat_t).Blocks * 512
}

// prefault faults in pages of the write-ahead log before Badger writes to them.
//
// Without this, each sync has to commit the file system's journal for the new blocks, and
// to write a whole read-ahead folio, which is often twenty times the size of the change.
// Faulting the pages in beforehand, in bulk, avoids both costs. It never changes a byte,
// so a failure only costs speed.
func prefault(path string, from, to int64) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer f.Close()
	pages, err := unix.Mmap(int(f.Fd()), from, int(to-from), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return
	}
	_ = unix.Madvise(pages, unix.MADV_RANDOM)
	// Unlike writing to each page, MADV_POPULATE_WRITE fails with an error and not with a
	// signal.
	_ = unix.Madvise(pages, unix.MADV_POPULATE_WRITE)
	_ = unix.Munmap(pages)
}
