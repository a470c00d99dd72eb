//go:build unix

package child

import (
	"errors"
	"os"
	"syscall"
)

// CanFreeze says whether Freeze works on this system.
const CanFreeze = true

// Freeze suspends the process until Thaw. Kill works on a frozen process.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw ends Freeze, unless the process has ended.
func (p *Process) Thaw() error {
	if err := p.Signal(syscall.SIGCONT); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
