// Package cli is the oneq command.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/oneq-go/queue"
)

// The exit statuses.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitStale
)

// abortGrace is how long a second signal waits for leases to be released and the
// store to close. A store that hangs must not keep the process alive.
const abortGrace = 2 * time.Second

var errInterrupted = errors.New("interrupted")

// Process is what the command gets from the operating system.
type Process struct {
	// Args leaves out the program's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals stops the command. The first signal stops it gracefully, and a second
	// signal or SIGQUIT aborts it. SIGHUP starts a graceful stop but is not counted,
	// since a closing terminal sends it twice and systemd can send it together with
	// SIGTERM.
	Signals <-chan os.Signal
}

// app is the state that the commands share.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console

	// stopping is cancelled by the first signal, and aborted by the second. Writes use
	// aborted, because the outcome of a cancelled write is unknown.
	stopping, aborted context.Context
	// terminating is cancelled by any signal other than Ctrl-C. The sender of such a
	// signal may also have sent it to the programs that consume runs.
	terminating context.Context

	url  string
	json bool
	// argsAccepted says that the command line was accepted.
	argsAccepted bool
	// sqsNames are the results of possibleSQSNames.
	sqsNames []string
	// storeMissing says that an empty store stands in for one that does not exist.
	storeMissing bool
	// hidden maps the placeholders of hideFromCompletion to their arguments.
	hidden map[string]string
}

// Run runs one command and returns its exit status.
func Run(p Process) int {
	aborted, abort := context.WithCancel(context.Background())
	defer abort()
	stopping, stop := context.WithCancel(aborted)
	defer stop()
	terminating, terminate := context.WithCancel(context.Background())
	defer terminate()
	a := &app{
		stdin:       p.Stdin,
		stdout:      p.Stdout,
		stderr:      &console{w: p.Stderr, secrets: findSecrets(append([]string{os.Getenv(urlVariable)}, p.Args...))},
		stopping:    stopping,
		aborted:     aborted,
		terminating: terminating,
	}
	done := make(chan int, 1)
	go func() { done <- a.execute(p.Args) }()

	var giveUp <-chan time.Time
	for received := 0; ; {
		select {
		case status := <-done:
			return status
		case signal := <-p.Signals:
			if signal != os.Interrupt {
				terminate()
			}
			if signal != syscall.SIGHUP {
				received++
			}
			if (received > 1 || signal == syscall.SIGQUIT) && giveUp == nil {
				abort()
				giveUp = time.After(abortGrace)
			}
			stop()
		case <-giveUp:
			a.stderr.noteWithTimeout("oneq: interrupted before the store answered; the last change may or may not have been stored")
			return exitFailed
		}
	}
}

func (a *app) execute(args []string) int {
	args = a.hideFromCompletion(args)
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteC()
	if err == nil {
		return exitDone
	}
	a.stderr.report(a.explainInterrupt(err))
	if _, usage := errors.AsType[usageError](err); usage || !a.argsAccepted {
		a.stderr.notef("Run '%s --help' for usage.", cmd.CommandPath())
		return exitUsage
	}
	switch {
	case errors.Is(err, queue.ErrStaleReceipt):
		return exitStale
	case errors.Is(err, queue.ErrInvalid):
		return exitUsage
	}
	return exitFailed
}

// explainInterrupt returns errInterrupted if err is a context cancellation caused by a
// signal, and otherwise returns err.
func (a *app) explainInterrupt(err error) error {
	if a.stopping.Err() != nil && errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}

// interruptible returns the result of read, or errInterrupted if ctx ends first. There
// is no portable way to cancel a read of standard input, so the reading goroutine is
// then abandoned.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, errInterrupted
	}
}
