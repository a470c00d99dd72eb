package main

import (
	"context"
	"sync"
	"time"
)

// longestRest is how long a reader rests if nothing wakes it.
const longestRest = 2 * time.Second

// An alarm wakes a worker's readers. Under a capped load they rest after an empty Read,
// because polling empty queues would take most of the run's CPU time. It is safe for concurrent use.
type alarm struct {
	mu   sync.Mutex
	next chan struct{}
}

// set returns a function that waits until ring has been called since, or for longestRest.
func (a *alarm) set() (rest func(context.Context)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next == nil {
		a.next = make(chan struct{})
	}
	rung := a.next
	return func(ctx context.Context) {
		select {
		case <-rung:
		case <-ctx.Done():
		case <-time.After(longestRest):
		}
	}
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.next != nil {
		close(a.next)
		a.next = nil
	}
}
