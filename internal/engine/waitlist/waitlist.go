// Package waitlist keeps the Reads that wait for a message, in one list for each queue,
// and decides which of them to wake.
package waitlist

import (
	"container/list"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// watchLinger is how long a queue's watch is kept after its last Read has left, in
	// case another comes.
	watchLinger = time.Minute
	// Everyone makes Wake wake all of a queue's Reads.
	Everyone = math.MaxInt
)

// Lists holds the wait list of each queue. The zero value is ready for use.
type Lists struct {
	// waiting counts all the waiters, so that Wake can skip the lock when there are none.
	waiting atomic.Int64
	// expiring counts the timers that may yet stop a watch.
	expiring sync.WaitGroup
	mu       sync.Mutex
	byQueue  map[string]*List
}

// List is the waiters of one queue in order of arrival, and the driver's watch on it.
type List struct {
	// Watched says that a watch was asked for, and WatchFailed that one has ever failed.
	Watched, WatchFailed atomic.Bool
	// PollID is that of the watch.
	PollID atomic.Uint64

	queue     string
	waiters   list.List
	stopWatch func()
	// expiry is set while the list is empty and keeps its watch.
	expiry *time.Timer
}

// Waiter is one waiting Read.
type Waiter struct {
	List *List
	// Woken tells the waiter to read now. Promoted tells it that it has become the
	// first of its list, which is the one that polls.
	Woken, Promoted chan struct{}

	element *list.Element
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Join adds a waiter to the end of a queue's list.
func (ls *Lists) Join(queue string) *Waiter {
	w := &Waiter{Woken: make(chan struct{}, 1), Promoted: make(chan struct{}, 1)}
	ls.waiting.Add(1)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if w.List = ls.byQueue[queue]; w.List == nil {
		if ls.byQueue == nil {
			ls.byQueue = map[string]*List{}
		}
		w.List = &List{queue: queue}
		ls.byQueue[queue] = w.List
	}
	ls.cancelExpiry(w.List)
	w.element = w.List.waiters.PushBack(w)
	return w
}

// IsFirst reports whether the waiter is the first of its list.
func (ls *Lists) IsFirst(w *Waiter) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return w.List.waiters.Front() == w.element
}

// HasWaiters reports whether a Read is waiting in the list.
func (ls *Lists) HasWaiters(l *List) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return l.waiters.Len() > 0
}

// KeepWatch has stop called once the list has been empty for a while, or at Close.
func (ls *Lists) KeepWatch(l *List, stop func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.stopWatch = stop
}

// Leave removes a waiter. One that found messages wakes the next two, so that a burst
// soon reaches every Read while a trickle costs few empty ones. One that leaves with an
// unused wake-up passes it on.
func (ls *Lists) Leave(w *Waiter, found bool) {
	ls.waiting.Add(-1)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := w.List
	wasFirst := l.waiters.Front() == w.element
	l.waiters.Remove(w.element)
	switch {
	case l.waiters.Len() == 0:
		ls.remove(l)
	case found:
		l.wake(2)
	case len(w.Woken) > 0:
		l.wake(1)
	}
	if wasFirst && l.waiters.Len() > 0 {
		signal(l.waiters.Front().Value.(*Waiter).Promoted)
	}
}

// remove forgets an empty list: at once, or after watchLinger if it has a watch.
func (ls *Lists) remove(l *List) {
	if l.stopWatch == nil {
		delete(ls.byQueue, l.queue)
		return
	}
	ls.expiring.Add(1)
	var timer *time.Timer
	timer = time.AfterFunc(watchLinger, func() {
		defer ls.expiring.Done()
		ls.mu.Lock()
		expired := l.expiry == timer
		if expired {
			delete(ls.byQueue, l.queue)
		}
		ls.mu.Unlock()
		if expired {
			l.stopWatch()
		}
	})
	l.expiry = timer
}

func (ls *Lists) cancelExpiry(l *List) {
	if l.expiry != nil && l.expiry.Stop() {
		ls.expiring.Done()
	}
	l.expiry = nil
}

// Any reports whether a Read is waiting on any queue.
func (ls *Lists) Any() bool { return ls.waiting.Load() > 0 }

// Wake tells up to n of a queue's waiters to read now.
func (ls *Lists) Wake(queue string, n int) {
	if !ls.Any() {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.byQueue[queue]; l != nil {
		l.wake(n)
	}
}

func (l *List) wake(n int) {
	for e := l.waiters.Front(); e != nil && n > 0; e, n = e.Next(), n-1 {
		signal(e.Value.(*Waiter).Woken)
	}
}

// Close stops every watch. No Read may be waiting.
func (ls *Lists) Close() {
	ls.mu.Lock()
	lingering := ls.byQueue
	ls.byQueue = nil
	for _, l := range lingering {
		ls.cancelExpiry(l)
	}
	ls.mu.Unlock()
	for _, l := range lingering {
		l.stopWatch()
	}
	ls.expiring.Wait()
}
