package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/throttle"
)

// queueState is what a client remembers of a queue that it reads.
type queueState struct {
	createdAt time.Time
	// view is nil until the queue's records have been looked up.
	view atomic.Pointer[view]
	// sawGroup and sawTTL say that this client has read a message with a group, or with a TTL of its own.
	sawGroup, sawTTL atomic.Bool
	// sawPause says that this client's last Read found the queue paused.
	sawPause atomic.Bool
	limiter  limiter
	flow     flow
	upkeep   upkeepState
	warnings throttle.Log

	mu sync.Mutex
	// lookup is closed when the lookup under way ends. It is nil if there is none.
	lookup chan struct{}
	// changes counts this client's changes to the records. A lookup that began before one is outdated.
	changes int
}

// queueStates holds a queueState for each queue that was read lately.
type queueStates struct {
	byName  sync.Map
	created atomic.Int64
}

func (qs *queueStates) find(queue string) *queueState {
	st, _ := qs.byName.Load(queue)
	state, _ := st.(*queueState)
	return state
}

// of returns a queue's state, and creates it if need be.
func (qs *queueStates) of(queue string) *queueState {
	if st := qs.find(queue); st != nil {
		return st
	}
	if qs.created.Add(1)%1024 == 0 {
		qs.forgetIdle()
	}
	st, _ := qs.byName.LoadOrStore(queue, &queueState{createdAt: time.Now(), limiter: limiter{turn: make(chan struct{}, 1)}})
	return st.(*queueState)
}

// forgetIdle bounds the memory of a program that reads many short-lived queues.
func (qs *queueStates) forgetIdle() {
	for queue, value := range qs.byName.Range {
		st := value.(*queueState)
		used := st.createdAt
		if v := st.view.Load(); v != nil {
			used = v.at
		}
		if time.Since(used) > time.Minute {
			qs.byName.Delete(queue)
		}
	}
}

func (qs *queueStates) forget(queue string) { qs.byName.Delete(queue) }

// outdate makes the queue's next Read look its records up first.
func (qs *queueStates) outdate(queue string) {
	st := qs.find(queue)
	if st == nil {
		return
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.changes, st.lookup = st.changes+1, nil
	if v := st.view.Load(); v != nil {
		outdated := *v
		outdated.outdated = true
		st.view.Store(&outdated)
	}
}

// warnSometimes logs a failure of the engine's own work on a queue, at most once a minute for each kind.
func (e *Engine) warnSometimes(ctx context.Context, queue, what string, err error) {
	e.states.of(queue).warnings.Warn(ctx, e.Logger(), what, "queue", queue, "error", err)
}
