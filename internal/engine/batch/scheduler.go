package batch

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// maxYields bounds how often a batch yields to callers who are about to join it.
const maxYields = 64

// Scheduler is what the Batchers of one client share: their goroutines, and a count
// of the goroutines that are about to make a call.
type Scheduler struct {
	goroutines sync.WaitGroup
	// likelyCallers counts the goroutines that were just woken or started, and have not run yet.
	likelyCallers atomic.Int64
}

// Wait returns once no batch is running. No call may be under way.
func (s *Scheduler) Wait() { s.goroutines.Wait() }

// Yield lets the callers of the last batch run before the next batch starts, since they
// tend to call again at once. Without this, batches would alternate between one call and
// all the others, which doubles the round trips.
func (s *Scheduler) Yield() {
	for i := 0; i < maxYields && s.likelyCallers.Load() > 0; i++ {
		runtime.Gosched()
	}
}

// Expect tells Yield of n new goroutines that are likely to make a call. Each must call Started.
func (s *Scheduler) Expect(n int) { s.likelyCallers.Add(int64(n)) }

// Started is the first thing that a goroutine counted by Expect must call.
func (s *Scheduler) Started() { s.likelyCallers.Add(-1) }
