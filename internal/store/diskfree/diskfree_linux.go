package diskfree

import (
	"cmp"

	"golang.org/x/sys/unix"
)

func measure(dir string) (Space, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return Space{}, err
	}
	// The counts are in fragments. Bsize is the best size for a transfer, which
	// is far larger on some shared folders of virtual machines.
	unit := cmp.Or(uint64(fs.Frsize), uint64(fs.Bsize))
	return Space{Free: bytesOf(fs.Bavail, unit), Total: bytesOf(fs.Blocks, unit)}, nil
}
