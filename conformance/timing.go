package conformance

import (
	"context"
	"runtime"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

const (
	// tick is the contract's unit of time, and so the error of any one reading.
	tick = time.Millisecond
	// forever is a delay or lease that no run of the suite outlasts.
	forever = 24 * time.Hour
	// shortWait is a delay or lease that a rule waits out. No rule assumes that
	// any call returns within it.
	shortWait = 200 * time.Millisecond
	// pollInterval is the pause between two looks for something that is due.
	pollInterval = 20 * time.Millisecond
)

func (t *ruleRun) sleep(d time.Duration) {
	if wait.For(t.ctx, d) != nil {
		runtime.Goexit()
	}
}

// pause lets the store's clock advance, so that what comes next is later.
func (t *ruleRun) pause() { t.sleep(3 * tick) }

// eventually waits for something that must happen, but need not happen soon.
func (t *ruleRun) eventually(what string, happened func() bool) {
	t.eventuallyOr(happened, func() string { return what })
}

// eventuallyOr is eventually with a message that depends on the last look.
func (t *ruleRun) eventuallyOr(happened func() bool, what func() string) {
	start := time.Now()
	for !happened() {
		if waited := time.Since(start); waited > t.limit() {
			t.timeout("waited %v in vain for %s", waited.Round(tick), what())
		}
		t.sleep(pollInterval)
	}
}

// await is eventually for a channel.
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

// interrupt calls fn with deadlines that range from too short to begin to long
// enough to finish, so that some end while the store is at work.
func (t *ruleRun) interrupt(fn func(context.Context)) {
	for d := 50 * time.Microsecond; d < 50*time.Millisecond; d *= 2 {
		ctx, cancel := context.WithTimeout(t.ctx, time.Duration(float64(d)*t.Stretch))
		fn(ctx)
		cancel()
	}
}
