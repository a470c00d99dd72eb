package diskfree

import "golang.org/x/sys/unix"

func measure(dir string) (Space, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return Space{}, err
	}
	return Space{Free: bytesOf(fs.Bavail, uint64(fs.Bsize)), Total: bytesOf(fs.Blocks, uint64(fs.Bsize))}, nil
}
