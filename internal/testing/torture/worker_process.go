package main

import (
	"sync/atomic"
	"time"
)

// maxBacklog is the backlog at which senders pause, so that the readers keep up and
// the final drain is short.
const maxBacklog = 3000

// A workerProcess is the supervisor's record of one worker: its process, role and progress.
type workerProcess struct {
	*process
	role       role
	generation int
	// idle holds one token for each of the worker's senders that is free to start a batch.
	idle             chan struct{}
	calls            *progress
	drained, resumed atomic.Bool
}

// startWorker starts a worker in the slot, with the slot's next role.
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
	switch e.Call {
	case callDrain:
		h.drained.Store(true)
	case callPause:
		h.resumed.Store(true)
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
		// Pause while the backlog is too large. A worker that has not sent since the last
		// fault is exempt, since it must send to show that it has recovered.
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
