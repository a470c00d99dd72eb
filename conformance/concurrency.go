package conformance

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// spawn runs fn on a goroutine that may call fatalf. The rule waits for that goroutine
// before it cleans up. The returned channel is closed when fn has ended.
func (t *ruleRun) spawn(fn func()) <-chan struct{} {
	done := make(chan struct{})
	t.workers.Go(func() {
		defer close(done)
		defer func() {
			if p := recover(); p != nil {
				t.errorf("the driver's answers led to a panic: %v\n%s", p, debug.Stack())
			}
		}()
		fn()
	})
	return done
}

// concurrently runs fn(0) to fn(n-1) at the same time, and waits for all of them.
func (t *ruleRun) concurrently(n int, fn func(i int)) {
	start := make(chan struct{})
	ends := make([]<-chan struct{}, n)
	for i := range ends {
		ends[i] = t.spawn(func() {
			<-start
			fn(i)
		})
	}
	close(start)
	for _, end := range ends {
		<-end
	}
	t.stopIfFailed()
}

// race runs the calls at the same time. The round decides which is started first.
func (t *ruleRun) race(round int, calls ...func()) {
	t.concurrently(len(calls), func(i int) { calls[(round+i)%len(calls)]() })
}

// observe calls look repeatedly while work runs, and once more after work has ended.
func (t *ruleRun) observe(work, look func()) {
	done := t.spawn(work)
	for !closed(done) {
		look()
		t.sleep(tick)
	}
	t.stopIfFailed()
	look()
}

// observeEach runs step(0) to step(n-1) in turn, and calls look during each and after the last.
// Unlike observe it never pauses, so it sees a state that lasts for less than a tick.
func (t *ruleRun) observeEach(n int, step func(i int), look func()) {
	for i := range n {
		for done := t.spawn(func() { step(i) }); !closed(done); runtime.Gosched() {
			look()
		}
		t.stopIfFailed()
	}
	look()
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (t *ruleRun) stopIfFailed() {
	if t.ctx.Err() != nil {
		runtime.Goexit()
	}
}

// deliverySet records the bodies that concurrent readers received, to detect a duplicate delivery.
type deliverySet struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (y *deliverySet) addFirstDelivery(t *ruleRun, body []byte, readCount int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	t.check(!y.seen[string(body)], "message %q was delivered twice within one lease", body)
	t.check(readCount == 1, "message %q has the read count %d on its first delivery", body, readCount)
	if y.seen == nil {
		y.seen = map[string]bool{}
	}
	y.seen[string(body)] = true
}

func (y *deliverySet) len() int {
	y.mu.Lock()
	defer y.mu.Unlock()
	return len(y.seen)
}
