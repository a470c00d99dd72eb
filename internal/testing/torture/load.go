package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

// maxBacklog is the backlog at which senders pause, so that the readers keep up and
// the final drain is short.
const maxBacklog = 3000

// A budget caps the mean rate of messages. It is safe for concurrent use.
type budget struct {
	perSecond int
	began     time.Time
	spent     atomic.Int64
}

// left returns how many messages may be sent now. It is negative after a burst that overdrew it.
func (b *budget) left(at time.Time) int {
	return int(at.Sub(b.began).Seconds()*float64(b.perSecond)) - int(b.spent.Load())
}

// A batchFilter chooses among the workload's batches.
type batchFilter func(batch) bool

func anyBatch(batch) bool { return true }

func sentTo(queue string) batchFilter { return func(b batch) bool { return b.queue == queue } }

// nextBatch returns the next batch that the filter accepts. Those that it skips are never sent.
func (s *supervisor) nextBatch(accepts batchFilter) (number int, _ batch) {
	for {
		number = s.ledger.nextBatch()
		if b := s.workload.batch(number); accepts(b) {
			return number, b
		}
	}
}

// feed keeps a worker's senders busy.
func (s *supervisor) feed(h *workerProcess) {
	for {
		select {
		case <-h.ended:
			return
		case <-h.idle:
		}
		accepts := s.awaitTurn(h)
		if accepts == nil {
			h.idle <- struct{}{}
			return
		}
		number, b := s.nextBatch(accepts)
		h.calls.beginSend(number, len(b.messages))
		h.tell(order{Verb: sendBatch, Batch: number})
	}
}

// awaitTurn waits until the worker may send a batch, and returns which. It returns nil if
// the worker is to send no more.
func (s *supervisor) awaitTurn(h *workerProcess) batchFilter {
	poll := 5 * time.Millisecond
	if s.rate > 0 {
		poll = 50 * time.Millisecond
	}
	for !s.stopSending.Load() {
		if !s.copying.Load() && s.maySend(h) {
			return h.accepts
		}
		select {
		case accepts := <-h.extra:
			return accepts
		case <-h.ended:
			return nil
		case <-time.After(poll):
		}
	}
	return nil
}

// maySend applies the limits on the backlog and on the rate. A worker that has not sent since
// the last fault is exempt, since it must send to show that it has recovered.
func (s *supervisor) maySend(h *workerProcess) bool {
	recovered, t := h.calls.sentSince(s.faultEndedAt.Load()), s.ledger.tally()
	if s.rate > 0 {
		// After a failed send it goes on trying, so that calls meet every stage of a fault.
		mustSend := (!recovered || h.calls.lastResult().Outcome != succeeded) && !h.calls.isSending()
		return mustSend || t.acknowledged < int(s.due.Load()) && t.backlog <= maxBacklog && s.budget.left(time.Now()) > 0
	}
	hasReader := h.role == doesBoth || len(s.roles) > 1
	return t.backlog <= min(maxBacklog, s.messages/2) || !recovered || !hasReader
}

// awaitMessages waits until so many messages are acknowledged. A capped load sends
// only for that, and around the faults.
func (s *supervisor) awaitMessages(ctx context.Context, due int) error {
	s.due.Store(int64(due))
	// If no worker sends, the count cannot rise, so do not wait for it.
	return s.await(ctx, "more messages", func() bool { return s.ledger.tally().acknowledged >= due || !s.hasSender() })
}

// awaitMoment waits for the moment of the next fault, at which calls are in flight.
func (s *supervisor) awaitMoment(ctx context.Context) error {
	if s.rate == 0 {
		return s.pause(ctx, 0, 150*time.Millisecond)
	}
	overdrawn := max(0, -s.budget.left(time.Now()))
	if err := wait.For(ctx, time.Duration(overdrawn)*time.Second/time.Duration(s.rate)); err != nil {
		return err
	}
	return s.burst(ctx)
}

// burst starts sends in every worker of a capped load, and returns at a random stage of them.
// One batch goes ahead, to give the readers work and to time a send.
func (s *supervisor) burst(ctx context.Context) error {
	if s.rate == 0 || !s.hasSender() {
		return nil
	}
	slot, width, stage := s.rng.IntN(len(s.workers)), 1+s.rng.IntN(max(2, sendersPerWorker/len(s.workers))), s.rng.Float64()
	began := now()
	s.workers[slot].sendExtra(anyBatch)
	err := s.awaitWorker(ctx, slot, "a send before a fault", func(h *workerProcess) bool {
		return h.role == reads || h.calls.lastResult().End > began
	})
	if err != nil {
		return err
	}
	for range width {
		s.sendMore()
	}
	first := s.workers[slot].calls.lastResult()
	took := min(time.Duration(first.End-first.Start)*time.Microsecond, 100*time.Millisecond)
	if err := wait.For(ctx, time.Duration(stage*float64(took))); err != nil || s.isSending() {
		return err
	}
	// The sends have ended already, or have not begun.
	s.sendMore()
	for try := 0; try < 100 && !s.isSending(); try++ {
		time.Sleep(50 * time.Microsecond)
	}
	return nil
}

// sendMore makes each worker of a capped load send one batch, whatever is left of the budget.
func (s *supervisor) sendMore() {
	for _, h := range s.workers {
		if s.rate > 0 {
			h.sendExtra(anyBatch)
		}
	}
}

// sendOne is sendMore for the first worker alone.
func (s *supervisor) sendOne() {
	if s.rate > 0 {
		s.workers[0].sendExtra(anyBatch)
	}
}

// supply returns a function to call while waiting for a reader that needs the queue's
// messages. Under a capped load, it makes the worker send to that queue several times a second, and reports when it does.
func (s *supervisor) supply(queue string) func(*workerProcess) bool {
	var last time.Time
	return func(h *workerProcess) bool {
		if s.rate == 0 || time.Since(last) < 100*time.Millisecond || h.calls.isSending() {
			return false
		}
		last = time.Now()
		h.sendExtra(sentTo(queue))
		return true
	}
}

func (s *supervisor) isSending() bool {
	for _, h := range s.workers {
		if h.calls.isSending() {
			return true
		}
	}
	return false
}
