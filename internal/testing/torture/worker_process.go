package main

import (
	"sync/atomic"
	"time"
)

// maxBacklog holds the senders back, so that the readers keep up and the final
// drain is short.
const maxBacklog = 3000

// A workerProcess is a worker as the supervisor sees it.
type workerProcess struct {
	*process
	role       role
	generation int
	// idle has a token for each batch that the worker could start.
	idle    chan struct{}
	calls   *progress
	drained atomic.Bool
}

// startWorker starts the next worker of a slot.
func (s *supervisor) startWorker(slot int) (err error) {
	h := &workerProcess{idle: make(chan struct{}, sendersPerWorker)}
	if last := s.workers[slot]; last != nil {
		h.generation = last.generation + 1
	}
	h.role = s.roles[slot][h.generation%len(s.roles[slot])]
	h.calls = newProgress(h.role, len(s.workload.queues())*readersPerQueue)
	for range sendersPerWorker {
		h.idle <- struct{}{}
	}
	h.process, err = startProcess(spec{
		Role: h.role, URL: s.store.url, Pool: s.store.pool, Workload: s.workload, Visibility: s.visibility,
		CancelsAndReleases: s.cancelsAndReleases, Abandons: s.abandons, LoseMessage: s.loseMessage, Seed: s.seed + uint64(h.generation*len(s.workers)+slot),
	}, func(e event) {
		s.ledger.record(e)
		if e.Call == callHold {
			s.lastHold.Store(&e)
		}
		h.note(e)
	})
	if err != nil {
		return err
	}
	s.workers[slot] = h
	if h.role != reads {
		s.feeders.Go(func() { s.feed(h) })
	}
	return nil
}

func (h *workerProcess) note(e event) {
	if e.Call == callDrain {
		h.drained.Store(true)
	}
	if freedSender := h.calls.note(e); freedSender {
		h.idle <- struct{}{}
	}
}

// feed keeps a worker's senders busy.
func (s *supervisor) feed(h *workerProcess) {
	hasReader := h.role == doesBoth || len(s.roles) > 1
	for {
		select {
		case <-h.ended:
			return
		case <-h.idle:
		}
		if s.stopSending.Load() {
			h.idle <- struct{}{}
			return
		}
		// A worker that has yet to show that it recovered may always send.
		if s.ledger.tally().backlog > min(maxBacklog, s.messages/2) && h.calls.sentSince(s.faultEndedAt.Load()) && hasReader {
			h.idle <- struct{}{}
			time.Sleep(5 * time.Millisecond)
			continue
		}
		number := s.ledger.nextBatch()
		h.calls.beginSend(number)
		h.tell(order{Verb: sendBatch, Batch: number})
	}
}
