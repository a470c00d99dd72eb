package wrongclock

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Supported says whether Set works on this system.
const Supported = true

// The wrapper, in assembly, reads both.
var (
	offsetSeconds      int64
	kernelClockGettime uintptr
)

// install puts the wrapper in place, unless the kernel gave the runtime no clock_gettime to wrap.
func install()

var installOnce = sync.OnceFunc(install)

// Set makes the clock wrong by a whole number of seconds. Zero sets it right.
func Set(wrongBy time.Duration) error {
	if installOnce(); kernelClockGettime == 0 {
		return errors.New("wrongclock: the kernel has no clock_gettime in its vDSO")
	}
	atomic.StoreInt64(&offsetSeconds, int64(wrongBy/time.Second))
	before, got, after := True(), time.Now().Add(-wrongBy), True()
	if got.Before(before.Add(-time.Second)) || got.After(after.Add(time.Second)) {
		return fmt.Errorf("wrongclock: time.Now is not wrong by %v with this version of Go", wrongBy)
	}
	return nil
}

// True returns the true time.
func True() time.Time {
	const clockRealtime = 0
	var t syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockRealtime, uintptr(unsafe.Pointer(&t)), 0) // cannot fail with these arguments
	return time.Unix(t.Unix())
}
