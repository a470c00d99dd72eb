package badger

import (
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
)

// maxBlockedChecks is how often in a row Close finds Badger blocked before it stops waiting.
const maxBlockedChecks = 20

// Close has Badger write a last table. While that is impossible, it returns an
// error, and the closing goes on in the background: Badger has no other way to end.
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
	// Calls must fail, not wait, while the last table cannot be written.
	s.mu.Lock()
	s.closed = true
	s.interruptQueries()
	s.mu.Unlock()
	if s.db != nil {
		// With nothing to flush, Badger makes no file.
		if s.logs.update(); s.space.unflushed.Load() > 0 {
			s.awaitNewFile(s.closeBytes)
		}
		err = s.closeDB()
	}
	s.stopWatcher()
	// The path may lead to another store's files by now.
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
