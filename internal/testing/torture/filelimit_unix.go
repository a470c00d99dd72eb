//go:build unix

package main

import "syscall"

const canLimitFiles = true

// limitFiles makes this process's writes to files fail, or work again. Pipes,
// and so the ledger, are not affected.
func limitFiles(on bool) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	if on {
		limit.Cur = 0
	}
	return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
}
