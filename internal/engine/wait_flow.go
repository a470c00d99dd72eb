package engine

import (
	"sync"
	"time"
)

// While messages arrive less than maxFlowGap apart, a waiting Read looks for the next one
// when it is due, but no sooner than minFlowGap. A store may have no wake-ups, and PostgreSQL's
// are up to 24 ms apart for a busy queue.
const minFlowGap, maxFlowGap = time.Millisecond, 25 * time.Millisecond

// flow estimates how quickly messages reach a queue's waiting Reads in this client.
type flow struct {
	mu      sync.Mutex
	foundAt time.Time
	// gap is the mean time between the messages that were found last.
	gap time.Duration
}

func (f *flow) noteFound(messages int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	f.foundAt, f.gap = now, now.Sub(f.foundAt)/time.Duration(messages)
}

// nextLook returns how long to wait after an empty read, if messages are flowing. The waits
// double, so the end of a flow costs at most six more reads.
func (f *flow) nextLook() (after time.Duration, flowing bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	after = max(minFlowGap, f.gap, time.Since(f.foundAt))
	return after, after <= maxFlowGap
}
