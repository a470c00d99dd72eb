package main

import (
	"context"
	"errors"
	"time"
)

func (s *supervisor) killWorker(ctx context.Context) error {
	// Kill the workers in rotation, starting with the first. Spare a frozen one if there is another.
	slot := (s.caused[killWorker] + s.caused[overlap]) % len(s.workers)
	if s.workers[slot].frozen.Load() {
		slot = (slot + 1) % len(s.workers)
	}
	if err := s.replace(slot); err != nil || !s.cancelsAndReleases || s.rng.IntN(3) > 0 {
		return err
	}
	// Kill the new worker too, while it opens and repairs the store.
	if err := s.pause(ctx, 0, 200*time.Millisecond); err != nil {
		return err
	}
	return s.replace(slot)
}

func (s *supervisor) replace(slot int) error {
	if err := s.workers[slot].kill(); err != nil {
		return err
	}
	return s.startWorker(slot)
}

// freezeWorker stops a worker until its leases have ended, and at times for longer than
// stall_timeout. It then goes on with the receipts and the connections that it had.
func (s *supervisor) freezeWorker(ctx context.Context) error {
	h := s.workers[s.rng.IntN(len(s.workers))]
	if err := h.child.Freeze(); err != nil {
		return errors.Join(h.crash(), err)
	}
	h.frozen.Store(true)
	defer h.frozen.Store(false)
	err := s.last(ctx, s.visibility, s.visibility*5/2)
	// Let the other workers take its messages over.
	s.tellAll(wakeReaders)
	return errors.Join(err, s.pause(ctx, 100*time.Millisecond, 300*time.Millisecond), h.child.Thaw())
}

// setWrongClock steps a worker's clock to between 1 and 36 hours ahead or behind. The clock
// stays wrong during later faults, and for the workers that follow in the same slot.
func (s *supervisor) setWrongClock() {
	slot := s.caused[wrongClock] % len(s.workers)
	wrongBy := time.Hour + time.Duration(s.rng.IntN(35*3600))*time.Second
	if s.rng.IntN(2) == 0 {
		wrongBy = -wrongBy
	}
	s.clockErrors[slot] = wrongBy
	s.workers[slot].tell(order{Verb: setClock, ClockError: wrongBy})
}
