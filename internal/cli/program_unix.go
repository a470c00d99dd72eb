//go:build unix

package cli

import (
	"os/exec"
	"syscall"
)

// isolate gives the program a process group of its own. The terminal's Ctrl-C
// then does not reach it, and killing it kills its children too.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
