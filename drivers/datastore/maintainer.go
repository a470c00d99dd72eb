package datastore

import (
	"context"
	"time"
)

const (
	// A checkpoint starts when any of these limits is reached. The limits on the log bound
	// the time to replay it after a crash.
	dueLogBytes    = 8 << 20
	dueLogRecords  = 4096
	duePages       = 256
	dueBufferBytes = 32 << 20

	// On a disk that is nearly full, these lower limits replace dueLogBytes and duePages.
	lowDiskLogBytes = 2 << 20
	lowDiskPages    = 16

	// retryAfter is the pause before a failed background checkpoint is retried.
	retryAfter = time.Second
)

// job is a function for the maintainer goroutine, which runs one job at a time.
type job struct {
	run func() error
	// done is not buffered, so the maintainer knows whether the caller got the result.
	done       chan error
	callerGone <-chan struct{}
}

// runOnMaintainer runs a function on the maintainer goroutine and waits for its result. If
// ctx ends first, a function that has started still runs to its end.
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
			// Run a waiting job before deleting more garbage.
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

// untilIdle returns the time until the first queue with unwritten changes has been idle
// for IdleWriteTime.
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

// bufferFull reports whether senders must wait for a checkpoint. The limit is twice the
// buffer's size: one buffer is being written, and a second has filled meanwhile.
func (e *engine) bufferFull() bool { return e.holdsBuffers(2) }

func (e *engine) holdsBuffers(buffers int) bool {
	return (e.unwritten.bytes+e.unwritten.otherBytes)/buffers >= dueBufferBytes ||
		e.Buffered && e.BufferSize > 0 && e.unwritten.messages/buffers >= e.BufferSize
}

// makeBufferSpace handles errBufferFull, by running a checkpoint or reserving more IDs. It
// checks first, because a checkpoint that ran while the caller waited has often made room
// already.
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
