package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue"
)

// exitKind is the way in which a failed program ended.
type exitKind int

const (
	// exited means that the program exited by itself with a non-zero status.
	exited exitKind = iota
	// stopped means that the program ended on a request to terminate, such as SIGTERM.
	stopped
	// crashed means that the program ended on a signal such as SIGSEGV, or on the
	// out-of-memory killer's SIGKILL.
	crashed
)

// A system shutdown signals processes one by one, so a program can end before oneq
// gets its own signal. These are how long oneq waits for that signal after a program
// has failed. signalLagIfExited is short, since it delays every ordinary failure.
const signalLagIfStopped, signalLagIfExited = 2 * time.Second, 20 * time.Millisecond

var errShutdown = errors.New("the program ended during the shutdown")

// classifyFailure returns err if the failure counts as one of the message's attempts.
// Otherwise it returns a queue.Halt, which releases the message without counting the
// attempt.
func (p *program) classifyFailure(ctx context.Context, how exitKind, err error) error {
	switch {
	case ctx.Err() != nil:
		// oneq itself killed the program. Consume handles the cancelled context.
		return err
	case how == crashed:
		// A crash counts as an attempt even during a shutdown. systemd stops a service
		// when one of its processes runs out of memory, so the message that caused it
		// would otherwise be retried for ever.
		return err
	case how == stopped && endsWithin(ctx, p.stopping, signalLagIfStopped),
		// A program that handles SIGTERM may exit with any status. Ctrl-C is left out
		// here, because it never reaches the program.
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
