package badger

import (
	"os"
	"time"
)

const (
	// watchInterval is how often the disk is measured while Badger prepares a new file.
	watchInterval = time.Millisecond
	// tableWriteTime is an upper bound on the time that a compaction takes to write a
	// table that it has built.
	tableWriteTime = 200 * time.Millisecond
)

// expectFile tells watch that Badger may create a file during the next call. Call done
// after that call.
func (s *space) expectFile() (done func()) {
	s.expected.Add(1)
	signal(s.wake)
	return func() { s.expected.Add(-1) }
}

// expectFlush tells watch that Badger is about to flush the current memtable to a table.
func (s *space) expectFlush() {
	s.flushing.Store(s.wal.Load())
	signal(s.wake)
}

// expectTable tells watch that a compaction is about to write a table.
func (s *space) expectTable() {
	s.tableDue.Store(new(time.Now().Add(tableWriteTime)))
	signal(s.wake)
}

func (s *space) fileExpected() bool {
	if due := s.tableDue.Load(); s.expected.Load() > 0 || due != nil && time.Now().Before(*due) {
		return true
	}
	wal := s.flushing.Load()
	if wal == nil {
		return false
	}
	_, err := os.Stat(*wal)
	return err == nil
}

// watch deletes the ballast file if the disk fills while Badger is creating a file. At
// other times the ballast is kept, because the program that is filling the disk would take
// the freed space too.
func (s *space) watch(stop <-chan struct{}) {
	for {
		var tick <-chan time.Time
		if s.ballast.Load() > 0 && s.fileExpected() {
			tick = time.After(watchInterval)
			if s.measure() < newFileBytes {
				s.releaseBallast()
			}
		}
		select {
		case <-stop:
			return
		case <-s.wake:
		case <-tick:
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
