package cli

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// setProcessGroup keeps the console's Ctrl-C from reaching the program.
func setProcessGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func exitKindOf(state *os.ProcessState) exitKind {
	// Ctrl-Break, a closed console and a shutdown all end a program with this status.
	if state != nil && windows.NTStatus(state.ExitCode()) == windows.STATUS_CONTROL_C_EXIT {
		return stopped
	}
	return exited
}

// readerGone is always false, since Windows reports a closed pipe only when it is written to.
func readerGone(io.Writer) bool { return false }
