package precise

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Timer sleeps for one goroutine at a time. It waits on a timerfd through Go's poller, so
// it neither spins nor holds a thread.
type Timer struct {
	fd   int
	file *os.File
}

// NewTimer returns a timer, which the caller closes once no goroutine uses it.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Timer{fd, os.NewFile(uintptr(fd), "timerfd")}, nil
}

// SleepUntil returns at due, or at once if due has passed.
func (t *Timer) SleepUntil(due time.Time) error {
	left := time.Until(due)
	if left <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(left.Nanoseconds())}, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

// Close frees the timer.
func (t *Timer) Close() error { return t.file.Close() }
