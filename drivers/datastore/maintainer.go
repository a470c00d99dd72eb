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
	done       chan error
	callerGone <-chan struct{}
}

// runOnMaintainer has the maintainer run a function, which goes on if ctx ends first.
func (e *engine) runOnMaintainer(ctx context.Context, run func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := job{run: run, done: make(chan error), callerGone: ctx.Done()}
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
	wake, garbageLeft := e.wakeMaintainer, make(chan struct{}, 1)
	for {
		if len(e.deletable) > 0 {
			signal(garbageLeft)
		}
		select {
		case <-e.closing:
			return
		case j := <-e.jobs:
			e.runJob(j)
			continue
		case <-garbageLeft:
			// A caller that waits goes first.
			select {
			case j := <-e.jobs:
				e.runJob(j)
			default:
				e.deleteGarbage()
			}
			continue
		case <-wake:
		case <-retry:
			wake = e.wakeMaintainer
		case <-idle:
		}
		e.mu.Lock()
		due := e.checkpointDue() || idle != nil && e.untilIdle() <= 0
		e.mu.Unlock()
		if due {
			if err := e.checkpoint(checkpointOptions{}); err != nil {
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
	case <-j.callerGone:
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
			oldest = min(oldest, q.lastActive)
		}
	}
	return e.IdleWriteTime - time.Duration(now-oldest)
}

func (e *engine) checkpointDue() bool {
	return e.holdsBuffers(1) || e.unwritten.pages >= duePages || e.logBytes >= dueLogBytes || len(e.logs) >= dueLogRecords ||
		(e.unwritten.pages >= lowDiskPages || e.logBytes >= lowDiskLogBytes) && e.diskSpace().Low()
}

// bufferFull says that senders must wait: one bufferful is being written, and
// another has gathered behind it.
func (e *engine) bufferFull() bool { return e.holdsBuffers(2) }

func (e *engine) holdsBuffers(buffers int) bool {
	return e.unwritten.bytes/buffers >= dueBufferBytes ||
		e.Buffered && e.BufferSize > 0 && e.unwritten.messages/buffers >= e.BufferSize
}

// makeBufferSpace answers errBufferFull. The checkpoint that the caller waited behind has
// often done so already.
func (e *engine) makeBufferSpace() error {
	e.mu.Lock()
	full, short := e.bufferFull(), false
	for _, q := range e.queues {
		short = short || e.Buffered && q.maxReservedID-q.LastID < reservedIDs/2
	}
	e.mu.Unlock()
	switch {
	case full:
		return e.checkpoint(checkpointOptions{})
	case short:
		e.commitMu.Lock()
		return e.writeHeadAndDeleteGarbage(headEdit{})
	default:
		return nil
	}
}
