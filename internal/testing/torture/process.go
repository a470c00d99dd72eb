package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/oneq-go/queue/internal/testing/child"
)

// progressTimeout is how long anything may go without progress. It is long because the
// machine may be overloaded.
const progressTimeout = 2 * time.Minute

// A process is the supervisor's handle on a worker.
type process struct {
	child  *child.Process
	stderr bytes.Buffer
	// ended is closed once the worker is gone and all its events are delivered.
	ended     chan struct{}
	decodeErr error
	// exitExpected is set before the supervisor ends the worker.
	exitExpected atomic.Bool

	mu    sync.Mutex
	input io.WriteCloser
}

// startProcess starts a worker, and calls onEvent for each of its events in turn.
func startProcess(s spec, onEvent func(event)) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return startCommand([]string{self}, s, onEvent)
}

// startCommand is startProcess for a worker that another command runs.
func startCommand[S spec | releasedSpec](command []string, s S, onEvent func(event)) (*process, error) {
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	// Do not use StdoutPipe, which loses unread output when the process ends.
	events, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &process{ended: make(chan struct{})}
	cmd := exec.Command(command[0], command[1:]...)
	// Make a data race end the worker at once. Otherwise a later kill would hide the race report.
	cmd.Env = append(os.Environ(), workerEnv+"="+string(encoded), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = output, &p.stderr
	if p.input, err = cmd.StdinPipe(); err == nil {
		p.child, err = child.Start(cmd, syscall.SIGKILL)
	}
	if err != nil {
		return nil, errors.Join(err, events.Close())
	}
	go func() {
		defer close(p.ended)
		defer events.Close()
		p.deliver(bufio.NewReader(events), onEvent)
		<-p.child.Done()
	}()
	return p, nil
}

func (p *process) deliver(events *bufio.Reader, onEvent func(event)) {
	for {
		line, err := events.ReadBytes('\n')
		if err != nil {
			return // a kill may cut the last line short; the worker never acted on that event
		}
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			p.decodeErr = fmt.Errorf("a worker wrote %.200q to its standard output: %w", line, err)
			continue
		}
		onEvent(e)
	}
}

func (p *process) tell(o order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = json.NewEncoder(p.input).Encode(o) // a worker's death is noticed elsewhere
}

// kill ends the worker with SIGKILL. It is an error if it had ended by itself.
func (p *process) kill() error {
	err := p.crash()
	p.exitExpected.Store(true)
	if err := p.child.Kill(); err != nil {
		return err
	}
	<-p.ended
	if exit, ok := errors.AsType[*exec.ExitError](p.child.Wait()); err == nil && ok && exit.ExitCode() > 1 {
		return p.failure() // it panicked just before the kill
	}
	return errors.Join(err, p.decodeErr)
}

// stop asks the worker to close its client, and waits for it.
func (p *process) stop(ctx context.Context) error {
	p.exitExpected.Store(true)
	if err := p.input.Close(); err != nil {
		return errors.Join(p.crash(), err)
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	return p.wait(ctx)
}

// wait waits for the worker to exit, and returns an error unless it exited cleanly.
func (p *process) wait(ctx context.Context) error {
	select {
	case <-p.ended:
	case <-ctx.Done():
		return fmt.Errorf("a worker did not end: %w\n%s", context.Cause(ctx), p.stacks())
	}
	if p.child.Wait() != nil {
		return p.failure()
	}
	return p.decodeErr
}

// crash returns an error if the worker has exited unexpectedly.
func (p *process) crash() error {
	select {
	case <-p.ended:
		if !p.exitExpected.Load() {
			return p.failure()
		}
	default:
	}
	return nil
}

func (p *process) failure() error {
	return fmt.Errorf("a worker died (%v):\n%.4000s", p.child.Wait(), p.stderr.Bytes()) //nolint:errorlint // the error may be nil
}

// stacks ends a worker that hangs, and returns what its goroutines were doing.
func (p *process) stacks() string {
	p.exitExpected.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := p.child.Stop(ctx, syscall.SIGQUIT); err != nil {
		return err.Error()
	}
	<-p.ended
	return p.stderr.String()
}
