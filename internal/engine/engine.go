// Package engine is the machinery behind package queue, on the types of package driver.
// It validates each call, batches concurrent calls, waits for messages, retries, and
// stands in for the optional abilities that a driver lacks.
//
// An [Engine] is one client. A [Session] is that client inside or outside a caller's
// transaction, and a [Queue] is a Session's handle on one queue.
package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/engine/selector"
	"github.com/oneq-go/queue/internal/engine/waitlist"
	"github.com/oneq-go/queue/internal/lru"
)

// Engine is the state that all the handles of one client share.
type Engine struct {
	// Scheduler lets a consumer tell the batchers that its handlers are about to call.
	Scheduler batch.Scheduler

	driver   driver.Driver
	features driver.Features
	// abort cancels the driver's calls, those under way and all later ones.
	abort context.CancelFunc

	sends     batch.Batcher[destination, []driver.Outgoing, driver.SendResult]
	reads     batch.Batcher[readKey, int, driver.ReadResult]
	settles   batch.Batcher[settleKey, []driver.Lease, []bool]
	waiting   waitlist.Lists
	selectors lru.Cache[string, *selector.Selector]

	states     queueStates
	background *background
	// swapsWork says that the driver has made a swap for a schedule, so no wrapper drops that field of a request.
	swapsWork atomic.Bool

	// calls counts the calls under way, plus closingBit once Close has begun.
	calls atomic.Int64
	// drained gets a value when the last call ends after Close has begun.
	drained         chan struct{}
	closing, closed chan struct{}
	closeOnce       func() error
}

const closingBit = 1 << 62

// New returns a Session, outside any transaction, on a new Engine that owns the driver.
func New(d driver.Driver) Session {
	e := &Engine{
		driver: d, features: d.Features(), background: newBackground(),
		drained: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	var aborted context.Context
	if aborted, e.abort = context.WithCancel(context.Background()); e.batches() {
		e.driver = abortable{d, aborted}
	}
	e.sends.Scheduler, e.sends.Run, e.sends.Clone = &e.Scheduler, e.runSends, cloneOutgoing
	e.sends.Parallel = e.sendsInParallel
	e.reads.Scheduler, e.reads.Run, e.reads.Undo = &e.Scheduler, e.runReads, e.undoReads
	e.settles.Scheduler, e.settles.Run = &e.Scheduler, e.runSettles
	e.closeOnce = sync.OnceValue(e.drainAndClose)
	return Session{Engine: e}
}

// Closing is closed once Close or Shutdown has begun.
func (e *Engine) Closing() <-chan struct{} { return e.closing }

// Close waits for the calls under way, and closes the driver.
func (s Session) Close() error {
	if err := s.requireNoTx(); err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return s.closeOnce()
}

// Shutdown is Close, but cancels the calls under way and returns when the context ends.
func (s Session) Shutdown(ctx context.Context) error {
	if err := s.requireNoTx(); err != nil {
		return fmt.Errorf("shutdown: %w", err)
	}
	go func() { _ = s.closeOnce() }() // Every call of closeOnce returns the same result.
	<-s.closing
	select {
	case <-s.closed:
	case <-ctx.Done():
	}
	select {
	case <-s.closed:
		return s.closeOnce()
	default:
		s.abort()
		s.background.cancel()
		return fmt.Errorf("shutdown: %w", ctx.Err())
	}
}

func (e *Engine) drainAndClose() error {
	defer close(e.closed)
	e.calls.Add(closingBit)
	close(e.closing)
	for e.calls.Load() != closingBit {
		<-e.drained
	}
	e.Scheduler.Wait()
	e.background.stop()
	e.waiting.Close()
	if err := e.driver.Close(); err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return nil
}

func (e *Engine) endCall() {
	if e.calls.Add(-1) == closingBit {
		select {
		case e.drained <- struct{}{}:
		default:
		}
	}
}
