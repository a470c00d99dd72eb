//go:build unix

package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// killChildren kills the children of parent, and leaves parent stopped.
//
// Signalling the process group would not work, because each Postgres backend has its
// own group. So the children are listed with pgrep, while the parent is stopped and
// cannot start or reap any. A library for this would end up in the go.sum of every
// program that uses a driver.
func killChildren(parent *os.Process) error {
	if err := parent.Signal(syscall.SIGSTOP); errors.Is(err, os.ErrProcessDone) {
		return nil
	} else if err != nil {
		return err
	}
	out, err := exec.Command("pgrep", "-P", strconv.Itoa(parent.Pid)).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil // it has no children
	} else if err != nil {
		return fmt.Errorf("list a process's children with pgrep, from the package procps: %w", err)
	}
	for field := range strings.FieldsSeq(string(out)) {
		pid, err := strconv.Atoi(field)
		if err != nil {
			return fmt.Errorf("read the output of pgrep: %w", err)
		}
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended by itself
	}
	return nil
}
