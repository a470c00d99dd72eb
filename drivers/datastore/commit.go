package datastore

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// partBytes is the most that one log record holds, because stores limit the size of a
// value. The beginning of a larger commit is written first, as part records.
const partBytes = 4 << 20

// maxReusedLogBytes is the largest log buffer that is kept for the next commit.
const maxReusedLogBytes = 1 << 20

// pendingCall is an operation that is waiting for the committer goroutine.
type pendingCall struct {
	op     operation
	loaded map[uint64][]byte
	// compensate, if set, undoes op. It runs if op is committed after the caller's context
	// has ended.
	compensate operation

	// done is closed while engine.mu is held, after err is set.
	done       chan struct{}
	err        error
	callerGone bool
}

// execute runs an operation. An operation does no I/O, so when it needs some, execute does
// that work and retries: it loads segments, reclaims disk space, waits for a checkpoint or
// raises the format version. The operation never runs after execute has returned.
func (e *engine) execute(ctx context.Context, op, compensate operation) error {
	var loaded map[uint64][]byte
	reclaims := reclaimTries
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := e.executeOnce(ctx, op, compensate, loaded)
		if err == nil {
			return nil
		}
		if missing, ok := errors.AsType[*notLoadedError](err); ok {
			if loaded, err = e.load(ctx, missing.segments, missing.kept); err != nil {
				return err
			}
			continue
		}
		if corrupt, ok := errors.AsType[*corruptSegmentError](err); ok {
			return e.quarantine(ctx, corrupt)
		}
		if e.disk != nil && reclaims > 0 && errors.Is(err, diskstore.ErrFull) {
			if reclaims--; !e.reclaim(ctx) {
				reclaims = 0
			}
			continue
		}
		var failed error
		switch {
		case errors.Is(err, errBufferFull):
			failed = e.runOnMaintainer(ctx, e.makeBufferSpace)
		case errors.Is(err, errNotExtended):
			failed = e.extendFormat(ctx)
		default:
			return err
		}
		if failed != nil {
			return fmt.Errorf("%w: %w", err, failed)
		}
	}
}

func (e *engine) executeOnce(ctx context.Context, op, compensate operation, loaded map[uint64][]byte) error {
	e.mu.Lock()
	select {
	case <-e.closing:
		e.mu.Unlock()
		return errClosed
	default:
	}
	if e.Buffered {
		defer e.mu.Unlock()
		err := e.change.apply(op, loaded)
		e.change.finish()
		return err
	}
	c := &pendingCall{op: op, compensate: compensate, loaded: loaded, done: make(chan struct{})}
	e.enqueue(c)
	e.mu.Unlock()

	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case <-c.done:
		return c.err
	default:
		c.callerGone = true
		e.pending = slices.DeleteFunc(e.pending, func(w *pendingCall) bool { return w == c })
		return ctx.Err()
	}
}

func (e *engine) enqueue(c *pendingCall) {
	e.pending = append(e.pending, c)
	signal(e.wakeCommitter)
}

func (e *engine) runCommitter() {
	for {
		select {
		case <-e.wakeCommitter:
			e.waitForMoreCalls()
			e.commit()
		case <-e.closing:
			// Commit once more. Any calls still pending undo Reads whose callers were
			// cancelled.
			e.commit()
			return
		}
	}
}

// waitForMoreCalls yields the processor for as long as more calls keep arriving, to make
// the batch larger. The callers of the previous commit are about to call again, and would
// otherwise just miss this commit.
func (e *engine) waitForMoreCalls() {
	const rounds = 8
	seen := 0
	for range rounds {
		runtime.Gosched()
		e.mu.Lock()
		n := len(e.pending)
		e.mu.Unlock()
		if n == seen {
			return
		}
		seen = n
	}
}

// commit applies all pending calls, whatever their kind and queue, and makes them durable
// with one log record. If the write fails, it rolls them all back.
func (e *engine) commit() {
	e.commitMu.Lock()
	defer e.commitMu.Unlock()
	var (
		err        error
		unreported bool
	)
	defer func() {
		if unreported {
			e.warn("oneq: a write failed after its caller had left", err)
		}
	}()
	if e.head.NeedsRewrite {
		err = e.writeHead(e.writeCtx, headEdit{})
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	batch := e.applyPending()
	log := e.change.log
	if len(log) == 0 {
		err = nil
	} else if err == nil {
		err = e.writeLog(log)
	}
	if err != nil {
		e.change.rollBack(0)
	}
	e.change.finish()
	e.change.log, e.change.loggedQueue = log[:0], nil
	if cap(log) > maxReusedLogBytes {
		e.change.log = nil
	}
	for _, c := range batch {
		c.err = err
		close(c.done)
		if c.callerGone && err == nil && c.compensate != nil {
			e.enqueue(&pendingCall{op: c.compensate, done: make(chan struct{}), callerGone: true})
		} else if c.callerGone && err != nil {
			unreported = true
		}
	}
}

// applyPending applies the pending calls to the index. It completes the calls that fail,
// and returns the others, which must wait for the log.
func (e *engine) applyPending() []*pendingCall {
	batch := e.pending[:0]
	for _, c := range e.pending {
		if c.err = e.change.apply(c.op, c.loaded); c.err != nil {
			close(c.done)
		} else {
			batch = append(batch, c)
		}
	}
	e.pending = nil
	return batch
}

// writeLog writes and syncs a log record. The caller must hold mu, which is released
// during the write.
func (e *engine) writeLog(steps []byte) error {
	if err := e.checkSpaceForLog(len(steps)); err != nil {
		return err
	}
	parts := (len(steps) - 1) / partBytes
	records := make([]format.Record, parts+1)
	for i := range parts {
		records[i] = e.newRecord(format.KindPart)
	}
	records[parts] = e.newRecord(format.KindLog)

	e.mu.Unlock()
	err := e.putLog(records, steps)
	e.mu.Lock()

	if err != nil {
		// The record may have been stored despite the error. Before anything else is
		// logged, a new head must mark the record as garbage.
		e.garbage = append(e.garbage, records...)
		e.head.NeedsRewrite = true
		e.writeFailed.Store(true)
		return fmt.Errorf("write the log: %w", err)
	}
	e.logs = append(e.logs, records...)
	e.logBytes += len(steps)
	return nil
}

func (e *engine) putLog(records []format.Record, steps []byte) error {
	parts := len(records) - 1
	w := e.writer(e.writeCtx)
	for _, part := range records[:parts] {
		w.Put(part.Key, format.EncodeLog(0, steps[:partBytes]))
		steps = steps[partBytes:]
	}
	if err := w.Sync(); err != nil {
		return err
	}
	w.Put(records[parts].Key, format.EncodeLog(parts, steps))
	return w.Sync()
}

func (e *engine) newRecord(of format.Kind, fields ...uint64) format.Record {
	e.nextRecord++
	return e.keys.Record(of, e.nextRecord-1, fields...)
}
