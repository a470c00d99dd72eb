package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue"
)

// exitKind is how a program that did not succeed ended.
type exitKind int

const (
	// exited is an exit status of the program's own choosing.
	exited exitKind = iota
	// stopped is a signal that asks a process to end, such as SIGTERM.
	stopped
	// crashed is a signal such as SIGSEGV, or the SIGKILL of a lack of memory.
	crashed
)

// A shutdown signals processes one by one, so a program can end before oneq sees
// its own signal. These are how long oneq waits for that. The second is short,
// since every ordinary failure waits for it.
const signalLagIfStopped, signalLagIfExited = 2 * time.Second, 20 * time.Millisecond

var errShutdown = errors.New("the program ended during the shutdown")

// classifyFailure returns err if the message must pay for it with an attempt, and
// otherwise a Halt, which releases the message.
func (p *program) classifyFailure(ctx context.Context, how exitKind, err error) error {
	switch {
	case ctx.Err() != nil:
		// oneq killed the program, and Consume knows why.
		return err
	case how == crashed:
		// This counts even in a shutdown. systemd stops a service when one of its
		// processes runs out of memory, so such a message would come back for ever.
		return err
	case how == stopped && endsWithin(ctx, p.stopping, signalLagIfStopped),
		// A program may answer SIGTERM with any status. Ctrl-C does not reach it.
		how == exited && endsWithin(ctx, p.terminating, signalLagIfExited):
		return queue.Halt(fmt.Errorf("%w: %w", errShutdown, err))
	case readerGone(p.stdout):
		// Every other message would fail in the same way.
		return queue.Halt(fmt.Errorf("standard output is closed, and the program failed: %w", err))
	}
	return err
}

// endsWithin waits up to d, or until ctx ends, and reports whether signalled has ended.
func endsWithin(ctx, signalled context.Context, d time.Duration) bool {
	select {
	case <-signalled.Done():
	case <-ctx.Done():
	case <-time.After(d):
	}
	return signalled.Err() != nil
}
