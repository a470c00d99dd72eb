//go:build linux || darwin

package dbdir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// LocksDirectory says that Open takes the same lock that Badger would, so Badger must skip
// its own. The directory then stays locked while the database is reopened.
const LocksDirectory = true

func lockDir(path string) (unlock func(), err error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrInUse
		}
		return nil, err
	}
	return func() {
		// Unlock explicitly. Closing would not release the lock while a child process that
		// is being started shares the descriptor.
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
		dir.Close()
	}, nil
}

// Writable reports whether files can be created in a directory. A directory with no write
// permission bit counts as read-only even for the superuser.
func Writable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o222 != 0 && unix.Access(path, unix.W_OK) == nil
}

// checkDescriptors fails unless the process can open the three files that one write may
// start: a value log file, a write-ahead log and a table.
func checkDescriptors(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		err = canDuplicate(fd, 2)
	}
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return fmt.Errorf("%w: Badger needs three to spare", err)
	}
	return nil
}

func canDuplicate(fd, times int) error {
	if times == 0 {
		return nil
	}
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dup)
	return canDuplicate(fd, times-1)
}
