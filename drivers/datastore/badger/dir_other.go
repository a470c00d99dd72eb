//go:build !linux && !darwin

package badger

// Elsewhere these checks are left to Badger and to the system.

const locksDirectory = false

func lockDir(string) (unlock func(), err error) { return func() {}, nil }

func writable(string) bool { return true }

func checkDescriptors(string) error { return nil }
