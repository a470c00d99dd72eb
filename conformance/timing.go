package conformance

import (
	"context"
	"runtime"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

const (
	// tick is the contract's time precision, and so the tolerance when two times are compared.
	tick = time.Millisecond
	// forever is a delay or lease that is longer than any run of the suite.
	forever = 24 * time.Hour
	// shortWait is a delay or lease whose end a rule waits for. No rule assumes that a
	// call returns within this time.
	shortWait = 200 * time.Millisecond
	// pollInterval is the pause between two checks of a condition that a rule waits for.
	pollInterval = 20 * time.Millisecond
)

func (t *ruleRun) sleep(d time.Duration) {
	if wait.For(t.ctx, d) != nil {
		runtime.Goexit()
	}
}

// pause lets the store's clock advance, so that the next call gets a later timestamp.
func (t *ruleRun) pause() { t.sleep(3 * tick) }

// eventually polls until happened returns true, and fails the rule after a long timeout.
func (t *ruleRun) eventually(what string, happened func() bool) {
	t.eventuallyOr(happened, func() string { return what })
}

// eventuallyOr is like eventually, but builds the failure message after the last poll.
func (t *ruleRun) eventuallyOr(happened func() bool, what func() string) {
	start := time.Now()
	for !happened() {
		if waited := time.Since(start); waited > t.limit() {
			t.timeout("waited %v in vain for %s", waited.Round(tick), what())
		}
		t.sleep(pollInterval)
	}
}

// await waits for c to be closed, and fails the rule after a long timeout.
func (t *ruleRun) await(what string, c <-chan struct{}) {
	limit := t.limit()
	select {
	case <-c:
	case <-t.ctx.Done():
	case <-time.After(limit):
		t.timeout("waited %v in vain for %s", limit, what)
	}
	t.stopIfFailed()
}

// interrupt calls fn repeatedly with growing timeouts, from 50 µs to about 25 ms, so
// that some of them expire in the middle of the store's work.
func (t *ruleRun) interrupt(fn func(context.Context)) {
	for d := 50 * time.Microsecond; d < 50*time.Millisecond; d *= 2 {
		ctx, cancel := context.WithTimeout(t.ctx, time.Duration(float64(d)*t.Stretch))
		fn(ctx)
		cancel()
	}
}
