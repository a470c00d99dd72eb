//go:build unix

package contender

import (
	"io/fs"
	"syscall"
)

// allocated counts blocks, since Badger's logs are sparse files of gigabytes.
func allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}
