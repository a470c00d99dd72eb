//go:build !linux

package badger

import "io/fs"

// On systems other than Linux no blocks are preallocated, and only the free space is
// checked.

const canAllocate = false

func allocate(string, int, int64, int64) (allocated bool, err error) { return false, nil }

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

func prefault(string, int64, int64) {}
