package workload

import (
	"fmt"
	"sync"
)

// groupOrder checks that the messages of each group arrive in the order of sending. It
// holds only those that have yet to arrive, so it does not grow during a run.
type groupOrder struct {
	mu sync.Mutex
	// previous maps a message's serial number to that of the one before it in its group, or to zero.
	previous map[int64]int64
	err      error
}

func (o *groupOrder) expect(serial, previous int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.previous[serial] = previous
}

func (o *groupOrder) arrive(serial int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	previous := o.previous[serial]
	if _, waiting := o.previous[previous]; waiting && o.err == nil {
		o.err = fmt.Errorf("message %d arrived before message %d, which is ahead of it in its group", serial, previous)
	}
	delete(o.previous, serial)
}

func (o *groupOrder) check() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}
