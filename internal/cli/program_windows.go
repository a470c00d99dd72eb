package cli

import (
	"os/exec"
	"syscall"
)

// isolate keeps the console's Ctrl-C from reaching the program.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
