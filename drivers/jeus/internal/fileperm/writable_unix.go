//go:build unix

package fileperm

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// writable reports whether this user can write the file. A file with no write bit
// counts as unwritable even for root, because the workers may run as another user.
func writable(path string, info fs.FileInfo) bool {
	return info.Mode()&0o222 != 0 && unix.Access(path, unix.W_OK) == nil
}

// writableByAll reports whether every user can write the file. A sticky directory such
// as /tmp does not count, because only a file's owner can remove a file from it.
func writableByAll(info fs.FileInfo) bool {
	return info.Mode()&0o002 != 0 && info.Mode()&fs.ModeSticky == 0
}
