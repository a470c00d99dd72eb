//go:build unix

package fileperm

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// writable holds even the superuser to a mode that lets nobody write, since the
// workers may run as another user than the one who checks.
func writable(path string, info fs.FileInfo) bool {
	return info.Mode()&0o222 != 0 && unix.Access(path, unix.W_OK) == nil
}

// writableByAll excuses a sticky directory, such as /tmp, in which only a file's
// owner can remove it.
func writableByAll(info fs.FileInfo) bool {
	return info.Mode()&0o002 != 0 && info.Mode()&fs.ModeSticky == 0
}
