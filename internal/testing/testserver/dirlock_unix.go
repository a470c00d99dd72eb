//go:build unix

package testserver

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// createLockFile creates a file that stays locked until it is closed or this process ends.
func createLockFile(path string) (*os.File, error) {
	// Lock the file under a temporary name and then rename it, so that no other process
	// sees it unlocked.
	f, err := os.Create(path + ".new")
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(f.Fd()), unix.LOCK_EX); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// abandoned reports whether path is a lock file that belongs to this user and that no
// process holds.
func abandoned(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && int(stat.Uid) == os.Geteuid() && unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) == nil
}
