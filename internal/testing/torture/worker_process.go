package main

import (
	"os"
	"sync/atomic"
)

// A workerProcess is the supervisor's record of one worker: its process, role and progress.
type workerProcess struct {
	*process
	role       role
	generation int
	// idle holds one token for each of the worker's senders that is free to start a batch.
	idle chan struct{}
	// accepts chooses the batches that the worker can send.
	accepts batchFilter
	// extra holds the batches that the worker is to send beyond a capped load.
	extra                    chan batchFilter
	calls                    *progress
	drained, resumed, frozen atomic.Bool
}

func (s *supervisor) newWorkerProcess(r role, readers int, accepts batchFilter) *workerProcess {
	h := &workerProcess{
		role: r, accepts: accepts, calls: newProgress(r, readers, s.budget),
		idle: make(chan struct{}, sendersPerWorker), extra: make(chan batchFilter, sendersPerWorker),
	}
	for range sendersPerWorker {
		h.idle <- struct{}{}
	}
	return h
}

// startWorker starts a worker in the slot, with the slot's next role.
func (s *supervisor) startWorker(slot int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	generation := 0
	if last := s.workers[slot]; last != nil {
		generation = last.generation + 1
	}
	h := s.newWorkerProcess(s.roles[slot][generation%len(s.roles[slot])], len(s.workload.queues())*readersPerQueue, anyBatch)
	h.generation = generation
	command, url, pool := s.store.access(slot, self)
	h.process, err = startCommand(command, spec{
		Role: h.role, URL: url, Pool: pool, Workload: s.workload, Visibility: s.visibility,
		CancelsAndReleases: s.cancelsAndReleases, Abandons: s.abandons, LoseMessage: s.loseMessage, SkipSyncs: s.skipSyncs,
		Rests: s.rate > 0, RetriesOpen: s.overlapping, ClockError: s.clockErrors[slot], Seed: s.seed + uint64(generation*len(s.workers)+slot),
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

// sendExtra makes the worker send a batch as soon as one of its senders is free.
func (h *workerProcess) sendExtra(accepts batchFilter) {
	select {
	case h.extra <- accepts:
	default: // every sender has one waiting
	}
}
