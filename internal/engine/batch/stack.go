package batch

// A new goroutine's stack starts small, and is copied each time that it doubles. Deep in a call
// those copies are slow: they were an eighth of a consumer's CPU time. Growing the stack once,
// while it is still empty, costs far less.

// growStackForDriver makes room for a call of the driver.
//
//go:noinline
func growStackForDriver() {
	var frame [12 << 10]byte
	keep(frame[:])
}

// GrowStackForCall makes room for a call that waits for a batch.
//
//go:noinline
func GrowStackForCall() {
	var frame [4 << 10]byte
	keep(frame[:])
}

// keep stops the compiler from removing a frame.
//
//go:noinline
func keep([]byte) {}
