//go:build !linux && !darwin

package dbdir

// On systems other than Linux and macOS, locking and these checks are left to Badger and
// to the operating system.

// LocksDirectory is false because Badger takes its own lock here.
const LocksDirectory = false

func lockDir(string) (unlock func(), err error) { return func() {}, nil }

// Writable assumes that the directory is writable.
func Writable(string) bool { return true }

func checkDescriptors(string) error { return nil }
