//go:build !linux && !darwin

package dbdir

// Elsewhere these checks are left to Badger and to the system.

const LocksDirectory = false

func lockDir(string) (unlock func(), err error) { return func() {}, nil }

func Writable(string) bool { return true }

func checkDescriptors(string) error { return nil }
