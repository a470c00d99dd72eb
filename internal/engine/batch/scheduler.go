package batch

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Scheduler is what the Batchers of one client share: their goroutines, and a count
// of the goroutines that are about to make a call.
type Scheduler struct {
	goroutines sync.WaitGroup
	// expected counts the goroutines that were ever woken or started by a result, and started
	// those of them that have run since.
	expected, started atomic.Int64

	mu sync.Mutex
	// yielding holds the goroutines in Yield, by rising target. nextTarget is the first one's, or zero.
	yielding   []yielder
	nextTarget atomic.Int64
}

// yielder waits until Scheduler.started has reached its target.
type yielder struct {
	target int64
	resume chan struct{}
}

// Wait returns once no batch is running. No call may be under way.
func (s *Scheduler) Wait() { s.goroutines.Wait() }

// callersLikely reports whether a goroutine that Expect has counted is yet to run.
func (s *Scheduler) callersLikely() bool { return s.started.Load() < s.expected.Load() }

// Yield lets the callers of the last batch run before the next batch starts, since they
// tend to call again at once. Without this, batches would alternate between one call and
// all the others, which doubles the round trips. It waits only for goroutines that can run
// already. runtime.Gosched would not do: it returns at once while a processor is idle.
func (s *Scheduler) Yield() {
	if !s.callersLikely() {
		return
	}
	resume := make(chan struct{})
	s.mu.Lock()
	s.yielding = append(s.yielding, yielder{s.expected.Load(), resume})
	s.resumeDue()
	s.mu.Unlock()
	<-resume
}

// Expect tells Yield of n goroutines that can run, and are likely to make a call. Each must call Started.
func (s *Scheduler) Expect(n int) { s.expected.Add(int64(n)) }

// Started is the first thing that a goroutine counted by Expect must call.
func (s *Scheduler) Started() {
	if n, target := s.started.Add(1), s.nextTarget.Load(); target != 0 && n >= target {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.resumeDue()
	}
}

// resumeDue ends the waits that have reached their targets. It stores nextTarget before it
// loads started, and Started does the reverse, so one of the two sees the other's change.
func (s *Scheduler) resumeDue() {
	for len(s.yielding) > 0 {
		first := s.yielding[0]
		if s.nextTarget.Store(first.target); s.started.Load() < first.target {
			return
		}
		close(first.resume)
		s.yielding = slices.Delete(s.yielding, 0, 1)
	}
	s.nextTarget.Store(0)
}
