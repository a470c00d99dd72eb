//go:build !linux

package child

import (
	"os/exec"
	"syscall"
)

// These systems have no signal for the death of a parent.
func signalOrphan(*exec.Cmd, syscall.Signal) {}
