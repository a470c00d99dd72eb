package datastore

import (
	"context"
	"time"
)

const (
	// A checkpoint starts when any of these is reached. The log's limits bound
	// the work of opening after a crash.
	dueLogBytes    = 8 << 20
	dueLogRecords  = 4096
	duePages       = 256
	dueBufferBytes = 32 << 20

	// On a disk that is nearly full these two take their place.
	lowDiskLogBytes = 2 << 20
	lowDiskPages    = 16

	// retryAfter spaces out the background's tries at a store that is failing.
	retryAfter = time.Second
)

// job is work for the maintainer, which does one thing at a time.
type job struct {
	run func() error
	// done is not buffered, so the maintainer knows whether the caller got the result.
	done chan error
	left <-chan struct{}
}

// maintain has the maintainer run a function, which goes on if ctx ends first.
func (e *engine) maintain(ctx context.Context, run func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := job{run: run, done: make(chan error), left: ctx.Done()}
	select {
	case e.jobs <- j:
	case <-e.closing:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *engine) runMaintainer() {
	var idle, retry <-chan time.Time
	if e.Buffered && e.IdleWriteTime > 0 {
		idle = time.After(e.IdleWriteTime)
	}
	wake, sweep := e.wakeCheck, make(chan struct{}, 1)
	for {
		if len(e.disowned) > 0 {
			signal(sweep)
		}
		select {
		case <-e.closing:
			return
		case j := <-e.jobs:
			e.runJob(j)
			continue
		case <-sweep:
			// A caller that waits goes first.
			select {
			case j := <-e.jobs:
				e.runJob(j)
			default:
				e.sweep()
			}
			continue
		case <-wake:
		case <-retry:
			wake = e.wakeCheck
		case <-idle:
		}
		e.mu.Lock()
		due := e.checkpointDue() || idle != nil && e.untilIdle() <= 0
		e.mu.Unlock()
		if due {
			if err := e.checkpoint(checkpointGoal{}); err != nil {
				e.warn("oneq: a checkpoint failed; trying again", err)
				wake, retry = nil, time.After(retryAfter)
			}
		}
		if idle != nil {
			e.mu.Lock()
			wait := e.untilIdle()
			e.mu.Unlock()
			if wake == nil {
				wait = max(wait, retryAfter)
			}
			idle = time.After(wait)
		}
	}
}

func (e *engine) runJob(j job) {
	err := j.run()
	select {
	case j.done <- err:
	case <-j.left:
		if err != nil {
			e.warn("oneq: a change failed after its caller had left", err)
		}
	}
}

// untilIdle returns how soon a queue with unwritten changes may count as idle.
func (e *engine) untilIdle() time.Duration {
	now := e.now()
	oldest := now
	for _, q := range e.queues {
		if q.changed() {
			oldest = min(oldest, q.active)
		}
	}
	return e.IdleWriteTime - time.Duration(now-oldest)
}

func (e *engine) checkpointDue() bool {
	return e.fills(1) || e.backlog.pages >= duePages || e.logBytes >= dueLogBytes || len(e.logs) >= dueLogRecords ||
		(e.backlog.pages >= lowDiskPages || e.logBytes >= lowDiskLogBytes) && e.room().Low()
}

// full says that senders must wait: one bufferful is being written, and
// another has gathered behind it.
func (e *engine) full() bool { return e.fills(2) }

func (e *engine) fills(buffers int) bool {
	return e.backlog.bytes/buffers >= dueBufferBytes ||
		e.Buffered && e.BufferSize > 0 && e.backlog.messages/buffers >= e.BufferSize
}

// makeRoom answers errNoRoom. The checkpoint that the caller waited behind has
// often done so already.
func (e *engine) makeRoom() error {
	e.mu.Lock()
	full, short := e.full(), false
	for _, q := range e.queues {
		short = short || e.Buffered && q.reserved-q.LastID < reservedIDs/2
	}
	e.mu.Unlock()
	switch {
	case full:
		return e.checkpoint(checkpointGoal{})
	case short:
		e.commitMu.Lock()
		return e.writeHeadAndSweep(headEdit{})
	default:
		return nil
	}
}
