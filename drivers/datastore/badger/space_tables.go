package badger

import (
	"cmp"
	"time"
)

// blockedPollInterval spaces out the checks of a step that waits until it can make a file.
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
	// The space is measured last, as close to the write as can be.
	return cmp.Or(s.dir.Probe(), s.space.require(size))
}

// awaitNewFile is checkNewFile for a step of Badger's that cannot be made to fail.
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

// beforeCompactedTable holds up a compaction until its next table can be written.
// On a full disk the process would die. Worse, Badger 4.9.6 ignores a failure to
// create the file, and completes the compaction without that table's keys.
func (s *store) beforeCompactedTable() {
	s.awaitNewFile(func() int64 {
		// A collection has checked the room for all of its tables, and Close must end.
		if s.compactionWaiters.Load() > 0 {
			return marginBytes
		}
		return newFileBytes + s.space.unflushed.Load()
	})
	s.space.expectTable()
}
