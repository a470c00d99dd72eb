package queue

import (
	"container/list"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// watchLinger keeps a driver's watch between one waiting Read and the next.
	watchLinger = time.Minute
	everyone    = math.MaxInt
)

// rooms holds the line of waiting Reads of each queue.
type rooms struct {
	// waiting lets a send skip the lock when nobody waits.
	waiting atomic.Int64
	// expiring counts the timers that may yet stop a watch.
	expiring sync.WaitGroup
	mu       sync.Mutex
	byQueue  map[string]*room
}

type room struct {
	queue                string
	line                 list.List
	watched, watchFailed atomic.Bool
	// pollID is that of the watch.
	pollID    atomic.Uint64
	stopWatch func()
	// expiry is set while the room is empty and keeps its watch.
	expiry *time.Timer
}

type waiter struct {
	room  *room
	place *list.Element
	// woken says to read now, and promoted to take over the polling.
	woken, promoted chan struct{}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (rs *rooms) join(queue string) *waiter {
	w := &waiter{woken: make(chan struct{}, 1), promoted: make(chan struct{}, 1)}
	rs.waiting.Add(1)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if w.room = rs.byQueue[queue]; w.room == nil {
		if rs.byQueue == nil {
			rs.byQueue = map[string]*room{}
		}
		w.room = &room{queue: queue}
		rs.byQueue[queue] = w.room
	}
	rs.cancelExpiry(w.room)
	w.place = w.room.line.PushBack(w)
	return w
}

func (rs *rooms) isFirst(w *waiter) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return w.room.line.Front() == w.place
}

func (rs *rooms) occupied(r *room) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return r.line.Len() > 0
}

func (rs *rooms) leave(w *waiter, found bool) {
	rs.waiting.Add(-1)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := w.room
	wasFirst := r.line.Front() == w.place
	r.line.Remove(w.place)
	switch {
	case r.line.Len() == 0:
		rs.retire(r)
	case found:
		r.wake(2)
	case len(w.woken) > 0:
		r.wake(1)
	}
	if wasFirst && r.line.Len() > 0 {
		signal(r.line.Front().Value.(*waiter).promoted)
	}
}

// retire forgets an empty room: at once, or later if it has a watch to keep.
func (rs *rooms) retire(r *room) {
	if r.stopWatch == nil {
		delete(rs.byQueue, r.queue)
		return
	}
	rs.expiring.Add(1)
	var timer *time.Timer
	timer = time.AfterFunc(watchLinger, func() {
		defer rs.expiring.Done()
		rs.mu.Lock()
		expired := r.expiry == timer
		if expired {
			delete(rs.byQueue, r.queue)
		}
		rs.mu.Unlock()
		if expired {
			r.stopWatch()
		}
	})
	r.expiry = timer
}

func (rs *rooms) cancelExpiry(r *room) {
	if r.expiry != nil && r.expiry.Stop() {
		rs.expiring.Done()
	}
	r.expiry = nil
}

// wake tells up to n of a queue's waiting Reads to try now.
func (rs *rooms) wake(queue string, n int) {
	if rs.waiting.Load() == 0 {
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byQueue[queue]; r != nil {
		r.wake(n)
	}
}

func (r *room) wake(n int) {
	for place := r.line.Front(); place != nil && n > 0; place, n = place.Next(), n-1 {
		signal(place.Value.(*waiter).woken)
	}
}

// close stops every watch. No Read may be waiting.
func (rs *rooms) close() {
	rs.mu.Lock()
	lingering := rs.byQueue
	rs.byQueue = nil
	for _, r := range lingering {
		rs.cancelExpiry(r)
	}
	rs.mu.Unlock()
	for _, r := range lingering {
		r.stopWatch()
	}
	rs.expiring.Wait()
}
