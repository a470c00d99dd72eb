// Package child runs the processes of tests so that they can be crashed on
// purpose and do not outlive the test.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a running or finished child.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts cmd. On Linux it is sent orphanSignal if this process dies first.
func Start(cmd *exec.Cmd, orphanSignal syscall.Signal) (*Process, error) {
	signalOrphan(cmd, orphanSignal)
	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel sends orphanSignal when the thread that forked the child ends, so
		// keep this thread until the child exits.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop sends a signal and waits for the process to end. It kills the process if
// ctx ends first, or if the system has no such signal.
func (p *Process) Stop(ctx context.Context, signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil {
		return p.KillTree()
	}
	select {
	case <-p.done:
		return nil
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("stop %s: %w", p.cmd.Path, ctx.Err()), p.KillTree())
	}
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the process with no warning, and waits until it is gone.
func (p *Process) Kill() error {
	if err := p.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	return nil
}

// KillTree is Kill for the process and its children.
func (p *Process) KillTree() error {
	select {
	case <-p.done:
		return nil
	default:
	}
	return errors.Join(killChildren(p.cmd.Process), p.Kill())
}
