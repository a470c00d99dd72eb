package badger

import (
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
)

// Close stops waiting once maxBlockedChecks checks in a row have found that Badger cannot
// write a table.
const maxBlockedChecks = 20

// Close closes the database, which makes Badger flush its memtable to a table. If the
// table cannot be written, Close returns an error and the closing continues in the
// background, because Badger cannot be closed without that flush.
func (s *store) Close() (err error) {
	s.closeOnce.Do(func() {
		result := make(chan error, 1)
		go func() { result <- s.close() }()
		err = s.awaitClose(result)
	})
	return err
}

func (s *store) awaitClose(result <-chan error) error {
	tick := time.NewTicker(blockedPollInterval)
	defer tick.Stop()
	for checks := 0; ; checks++ {
		select {
		case err := <-result:
			return err
		case <-tick.C:
		}
		if cause := s.blockedErr.Load(); cause == nil {
			checks = 0
		} else if checks >= maxBlockedChecks {
			return fmt.Errorf("nothing written is lost, but %q stays locked until Badger can write its last table or the process ends: %w", s.dir.Path, *cause)
		}
	}
}

func (s *store) close() (err error) {
	s.stopCollector()
	s.gcBeforeClose()

	s.gcMu.Lock()
	defer s.gcMu.Unlock()
	// Mark the store closed first, so that calls fail at once even if the final flush is
	// blocked.
	s.mu.Lock()
	s.closed = true
	s.interruptQueries()
	s.mu.Unlock()
	if s.db != nil {
		// If the memtable is empty, Badger creates no file as it closes, so there is no
		// need to wait.
		if s.logs.update(); s.space.unflushed.Load() > 0 {
			s.awaitNewFile(s.closeBytes)
		}
		err = s.closeDB()
	}
	s.stopWatcher()
	// Clean up only if the directory is still ours. If it was moved or replaced, the path
	// may now lead to another store's files.
	if s.dir.Check() == nil {
		s.space.releaseBallast()
		err = errors.Join(err, dbdir.RemoveEmptyLogs(s.dir.Path))
	}
	s.dir.Unlock()
	return err
}

func (s *store) stopWatcher() {
	close(s.done)
	s.watcher.Wait()
}
