//go:build linux || darwin

package dbdir

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// LocksDirectory says that lockDir takes the lock that Badger would. The adapter
// then holds it in Badger's place, also while it opens the database again.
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
		// Closing is not enough while a child that is being started shares the descriptor.
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
		dir.Close()
	}, nil
}

// Writable holds even the superuser to a mode that lets nobody write.
func Writable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o222 != 0 && unix.Access(path, unix.W_OK) == nil
}

// checkDescriptors fails unless the process can open what one write may start:
// a value log file, a memtable's log and a table.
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
