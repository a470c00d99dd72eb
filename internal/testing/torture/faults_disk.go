package main

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"time"
)

func (s *supervisor) fillDisk(ctx context.Context, spare uint64) error {
	alsoKill := s.rng.IntN(4) == 0
	if err := s.setDiskFull(true, spare); err != nil {
		return err
	}
	err := s.last(ctx, 500*time.Millisecond, 1200*time.Millisecond)
	if alsoKill {
		err = errors.Join(err, s.ignoreKnownCrash(s.workers[0], s.workers[0].kill()))
	}
	if err = errors.Join(err, s.setDiskFull(false, 0)); err != nil || !alsoKill {
		return err
	}
	return s.startWorker(0)
}

func (s *supervisor) setDiskFull(full bool, spare uint64) error {
	verb := allowWrites
	switch {
	case s.store.disk != nil && full:
		return s.store.disk.fill(spare)
	case s.store.disk != nil:
		return s.store.disk.free()
	case full:
		verb = limitWrites
	}
	s.tellAll(verb)
	return nil
}

// powerCut ends every worker at once, and drops all that was not synced.
func (s *supervisor) powerCut() error {
	// Signal first, so that no worker sees the disk fail, but do not wait: a sync that is
	// under way must be cut short.
	for _, h := range s.workers {
		if err := s.ignoreKnownCrash(h, h.crash()); err != nil {
			return err
		}
		h.exitExpected.Store(true)
		_ = h.child.Signal(os.Kill) // kill, below, reports the errors
	}
	err := s.store.ext4.cutPower()
	for _, h := range s.workers {
		err = errors.Join(err, s.ignoreKnownCrash(h, h.kill()))
	}
	if err != nil {
		return err
	}
	err = s.store.ext4.restorePower()
	for slot := 0; err == nil && slot < len(s.workers); slot++ {
		err = s.startWorker(slot)
	}
	return err
}

// expectBusError says which faults come next. Only fillDisk excuses a SIGBUS.
func (s *supervisor) expectBusError(faults ...fault) {
	s.busErrorExpected = s.driver.mapsFiles && slices.Contains(faults, fillDisk)
}

// ignoreKnownCrash returns nil, and counts the crash, if a worker died of Badger's
// documented SIGBUS on a full disk. It returns any other error unchanged. The ledger
// still checks every promise after such a crash.
func (s *supervisor) ignoreKnownCrash(h *workerProcess, death error) error {
	if death == nil || !s.busErrorExpected || !busErrorInNewFile.Match(h.stderr.Bytes()) {
		return death
	}
	s.busErrors++
	return nil
}

// busErrorInNewFile matches the crash that happens when Badger first writes to a file
// that it has just created, before the driver can preallocate the file.
var busErrorInNewFile = regexp.MustCompile(`(?s)\[signal SIGBUS.*(table\.CreateTable|logFile\)\.bootstrap)`)
