//go:build !linux

package main

import "errors"

// Only Linux gets a small disk. Elsewhere a limit on file size stands in for it.

func rerunWithPrivateMounts() (code int, ran bool) { return 0, false }

func mountDisk(string) (mounted bool, err error) { return false, nil }

func unmountDisk(string) error { return errors.ErrUnsupported }

func shrinkDisk(string, uint64) error { return errors.ErrUnsupported }

func restoreDisk(string) error { return errors.ErrUnsupported }
