package badger

import (
	"cmp"
	"time"
)

// blockedPollInterval is the pause between checks while a step waits until Badger can
// create a file.
const blockedPollInterval = 100 * time.Millisecond

func (s *store) ensureBallast() {
	if err := s.space.ensureBallast(); err != nil {
		s.warn("oneq: could not set disk space aside for Badger", err)
	}
}

// checkNewFile fails unless Badger could make a file of this size now.
func (s *store) checkNewFile(size int64) error {
	if err := s.dir.Check(); err != nil {
		return err
	}
	// Measure the free space last, so that the measurement is as recent as possible.
	return cmp.Or(s.dir.Probe(), s.space.require(size))
}

// awaitNewFile blocks until checkNewFile succeeds. It is for steps in which Badger cannot
// be told to fail, such as a compaction or closing.
func (s *store) awaitNewFile(size func() int64) {
	for {
		err := s.checkNewFile(size())
		if err == nil {
			s.blockedErr.Store(nil)
			return
		}
		s.blockedErr.Store(&err)
		s.warn("oneq: Badger is waiting until it can write a table", err)
		time.Sleep(blockedPollInterval)
	}
}

// beforeCompactedTable blocks a compaction until its next table can be written. On a full
// disk the write would kill the process. Worse, if the file cannot be created, Badger
// 4.9.6 ignores the failure and completes the compaction without that table's keys.
func (s *store) beforeCompactedTable() {
	s.awaitNewFile(func() int64 {
		// Ask only for the margin if a garbage collection or Close is waiting. A
		// collection has already checked the room for all of its tables, and Close must be
		// able to finish.
		if s.compactionWaiters.Load() > 0 {
			return marginBytes
		}
		return newFileBytes + s.space.unflushed.Load()
	})
	s.space.expectTable()
}
