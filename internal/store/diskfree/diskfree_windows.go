package diskfree

import (
	"strings"

	"golang.org/x/sys/windows"
)

func measure(dir string) (Space, error) {
	// The root of a network share is accepted only with a final backslash.
	name, err := windows.UTF16PtrFromString(strings.TrimRight(dir, `\/`) + `\`)
	if err != nil {
		return Space{}, err
	}
	var free, total uint64
	if err := windows.GetDiskFreeSpaceEx(name, &free, &total, nil); err != nil {
		return Space{}, err
	}
	return Space{Free: bytesOf(free, 1), Total: bytesOf(total, 1)}, nil
}
