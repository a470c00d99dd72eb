package conformance

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// ruleTimeoutFactor is the time limit of a whole rule, as a multiple of the limit of one call.
const ruleTimeoutFactor = 5

// outcome is how a rule ended. The zero value is a pass.
type outcome struct {
	failure  string
	timedOut bool
	absent   string
}

// ruleRun is one run of one rule. It records the outcome itself instead of calling
// testing.T, because the goroutines of a hung driver outlive the subtest, and
// testing.T panics if it is used after that.
type ruleRun struct {
	*suite
	ctx    context.Context
	cancel context.CancelFunc
	store  Store
	second Store
	// c is the rule's client, and d is the driver that c calls.
	c *queue.Client
	d *checkedDriver

	calls   callLog
	workers sync.WaitGroup
	failed  chan struct{}

	mu       sync.Mutex
	out      outcome
	names    []string
	clients  []*queue.Client
	cleanups []func(context.Context)
	trail    trail
}

// runRule runs a rule to its end, or until the driver is found to hang.
func (s *suite) runRule(tb testing.TB, r rule) outcome {
	t := &ruleRun{suite: s, failed: make(chan struct{})}
	switch {
	case r.setup == openStore && s.sharedStore != nil:
		t.store = *s.sharedStore
	case r.setup != newerStore:
		t.store = s.NewStore(tb)
	case s.NewerStore == nil:
		return outcome{absent: "Harness.NewerStore"}
	default:
		t.store = s.NewerStore(tb)
	}
	if r.setup == twoStores {
		t.second = s.NewStore(tb)
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	defer t.cancel()

	done := make(chan struct{})
	go func() {
		defer close(done)
		<-t.spawn(func() { t.runBody(r) })
		t.cancel()
		t.workers.Wait()
		<-t.spawn(t.cleanUp)
	}()
	t.supervise(done)
	return t.outcome()
}

func (t *ruleRun) runBody(r rule) {
	var features driver.Features
	if r.setup == openStore || r.setup == ownStore || r.setup == twoStores {
		t.c, t.d = t.connect(t.store)
		features = t.d.Features()
	}
	if lack := r.needs.lacking(t.store, features); lack != "" {
		t.skipWithout(lack)
	}
	r.run(t)
}

// skipWithout ends the rule as skipped, because the driver lacks the named optional ability.
func (t *ruleRun) skipWithout(ability string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.out.absent = ability
	runtime.Goexit()
}

// supervise waits until the rule is done, and fails it if a call or the whole rule
// times out. After a failure it waits only for a limited time, since the driver may
// hang.
func (t *ruleRun) supervise(done <-chan struct{}) {
	start := time.Now()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-t.failed:
			select {
			case <-done:
			case <-time.After(t.limit() / 4):
			}
			return
		case <-ticker.C:
		}
		if method, age := t.calls.oldest(); age > t.limit() {
			t.timeout("the driver hangs: %s has not returned after %v", method, age.Round(tick))
		} else if age := time.Since(start); age > ruleTimeoutFactor*t.limit() {
			t.timeout("the rule has not ended after %v", age.Round(tick))
		}
	}
}

func (t *ruleRun) outcome() outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.out
}

// record stores the rule's first failure and cancels the rule's context. Later
// failures are dropped, since they usually follow from the first.
func (t *ruleRun) record(out outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.out.failure != "" {
		return
	}
	if out.timedOut && t.timeouts.Add(1) > shortenAfterTimeouts {
		out.failure += " (the wait was cut short, as earlier rules had timed out)"
	}
	out.failure += t.trail.String()
	t.out = out
	t.cancel()
	close(t.failed)
}

// errorf fails the rule and returns. Unlike fatalf, it is safe to call on the core's goroutines.
func (t *ruleRun) errorf(format string, args ...any) {
	t.record(outcome{failure: fmt.Sprintf(format, args...) + ruleLine()})
}

func (t *ruleRun) timeout(format string, args ...any) {
	t.record(outcome{failure: fmt.Sprintf(format, args...) + ruleLine(), timedOut: true})
}

// fatalf fails the rule and exits the calling goroutine, which must have been started by spawn.
func (t *ruleRun) fatalf(format string, args ...any) {
	t.errorf(format, args...)
	runtime.Goexit()
}

// ruleLine returns the file and line of the innermost caller that is written in a
// table of rules, or "" if there is none.
func ruleLine() string {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var f runtime.Frame
		if f, more = frames.Next(); strings.Contains(f.Function, "/conformance.init.") {
			return fmt.Sprintf(" (%s:%d)", path.Base(f.File), f.Line)
		}
	}
	return ""
}

func (t *ruleRun) check(ok bool, format string, args ...any) {
	if !ok {
		t.fatalf(format, args...)
	}
}

func (t *ruleRun) ok(err error, what string) {
	t.check(err == nil, "%s failed: %v", what, err)
}

func (t *ruleRun) is(err, want error, what string) {
	t.check(errors.Is(err, want), "%s gave the error %v, want one that wraps %q", what, err, want)
}
