package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/oneq-go/queue"
)

const (
	headerPrefix = "ONEQ_HEADER_"
	// stderrTail is how much of a failed program's standard error its failure record keeps.
	stderrTail = 1 << 10
	// pipeGrace is how long to wait, after a program has exited, for its children to
	// close its pipes. It is shorter than abortGrace, so that a second signal leaves
	// time to release the message.
	pipeGrace = time.Second
)

// program is what consume runs for each message.
type program struct {
	args   []string
	env    []string
	stdout io.Writer
	stderr *console
	// stopping and terminating are copied from app, which describes them.
	stopping, terminating context.Context
}

// newProgram checks that the program exists, so that a wrong name fails before any
// message is read.
func (a *app) newProgram(queueName string, args []string) (*program, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot start the program: %w", err)
	}
	// If this command was itself started by oneq consume, drop the outer message's header variables.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, headerPrefix) })
	p := &program{args: args, env: append(env, "ONEQ_QUEUE="+queueName), stdout: a.stdout, stderr: a.stderr, stopping: a.stopping, terminating: a.terminating}
	if _, inherited := a.stdout.(*os.File); !inherited {
		p.stdout = &lockedWriter{w: a.stdout}
	}
	return p, nil
}

func (p *program) run(ctx context.Context, m queue.Message) error {
	if p.stderr.broken.Load() {
		return queue.Halt(errors.New("standard error is closed"))
	}
	// On Linux, killWithParent fires when the thread that started the program ends, so
	// keep this thread until the program exits.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var last tailBuffer
	cmd := exec.CommandContext(ctx, p.args[0], p.args[1:]...)
	cmd.Env = slices.Concat(p.env, messageEnv(m))
	cmd.Stdin = bytes.NewReader(m.Body)
	cmd.Stdout = p.stdout
	cmd.Stderr = io.MultiWriter(&last, bestEffort{p.stderr})
	cmd.WaitDelay = pipeGrace
	setProcessGroup(cmd)

	switch err := cmd.Start(); {
	case err == nil:
	case ctx.Err() != nil:
		return err
	case errors.Is(err, syscall.E2BIG):
		// The message's headers are too large. Dead-letter it, or it would halt every
		// consumer that reads it.
		return queue.Permanent(fmt.Errorf("the headers do not fit in the program's environment: %w", err))
	default:
		return queue.Halt(fmt.Errorf("cannot start the program: %w", err))
	}
	err := cmd.Wait()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	if text := bytes.TrimSpace(last); len(text) > 0 {
		err = fmt.Errorf("%w: %s", err, text)
	}
	return p.classifyFailure(ctx, exitKindOf(cmd.ProcessState), err)
}

func messageEnv(m queue.Message) []string {
	var headers strings.Builder
	// A map of strings always encodes.
	_ = writeJSON(&headers, headersObject(m.Headers))
	env := []string{
		"ONEQ_ID=" + strconv.FormatInt(m.ID, 10),
		"ONEQ_READ_COUNT=" + strconv.Itoa(m.ReadCount),
		"ONEQ_PRIORITY=" + m.Priority.String(),
		"ONEQ_KEY=" + m.Key,
		"ONEQ_GROUP=" + m.Group,
		"ONEQ_HEADERS=" + strings.TrimSpace(headers.String()),
	}
	// Two keys can map to the same variable. Sort them, so that the last key always wins.
	for _, key := range slices.Sorted(maps.Keys(m.Headers)) {
		env = append(env, headerPrefix+variableName(key)+"="+m.Headers[key])
	}
	return env
}

// variableName converts a header's key to a valid shell variable name.
func variableName(key string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r >= 'a' && r <= 'z':
			return r - 'a' + 'A'
		case r >= 'A' && r <= 'Z', r >= '0' && r <= '9':
			return r
		}
		return '_'
	}, key)
}

// tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	*t = append(*t, p[max(len(p)-stderrTail, 0):]...)
	*t = (*t)[max(len(*t)-stderrTail, 0):]
	return len(p), nil
}

// bestEffort ignores write errors. An error would close the program's pipe, and so
// fail a message that has nothing wrong with it.
type bestEffort struct{ w io.Writer }

func (b bestEffort) Write(p []byte) (int, error) {
	_, _ = b.w.Write(p)
	return len(p), nil
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
