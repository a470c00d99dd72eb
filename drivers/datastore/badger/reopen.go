package badger

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
)

// reopenInterval is the pause between attempts to reopen a database that failed to open.
const reopenInterval = time.Second

// markBroken records that the database is unusable. The next call closes and reopens it.
func (s *store) markBroken(cause error) {
	err := fmt.Errorf("the Badger database failed, and the next call opens it again: %w", cause)
	if s.failure.CompareAndSwap(nil, &err) {
		s.warn("oneq: Badger failed; nothing written is lost", err)
	}
}

func (s *store) brokenErr() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// repair reopens the database if it is broken. The caller must hold gcMu.
func (s *store) repair() error {
	if err := s.brokenErr(); err == nil || time.Now().Before(s.nextOpen) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reopen()
}

// reopen closes the database and opens it again. The caller must hold gcMu and mu. The
// directory stays locked throughout.
func (s *store) reopen() error {
	if s.closed {
		return errClosed
	}
	if s.db != nil {
		s.logs.update()
		if err := s.checkNewFile(s.closeBytes()); err != nil {
			return err
		}
		s.ensureBallast()
		s.interruptQueries()
		if err := s.closeDB(); err != nil {
			s.warn("oneq: Badger did not close cleanly before it was opened again", err)
		}
	}
	if err := s.openDB(); err != nil {
		err = fmt.Errorf("open the Badger database again: %w", err)
		s.failure.Store(&err)
		s.nextOpen = time.Now().Add(reopenInterval)
		return err
	}
	s.failure.Store(nil)
	return nil
}

func (s *store) openDB() error {
	if err := cmp.Or(s.dir.Check(), dbdir.RemoveEmptyLogs(s.dir.Path)); err != nil {
		return err
	}
	if err := s.space.require(recoveryBytes(s.dir.Path) + marginBytes/4); err != nil {
		return err
	}
	defer s.space.expectFile()()
	db, err := badgerdb.Open(s.opts)
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "Another process is using this Badger database"):
		// Badger has no error value for a locked directory, so the text has to be matched.
		return dbdir.ErrInUse
	default:
		return err
	}
	if s.logs, err = findLogs(s.space); err != nil {
		return errors.Join(err, db.Close())
	}
	s.db = db
	s.refreshSpace()
	return nil
}

// refreshSpace updates the measurements that [store.DiskSpace] reports. The caller must
// hold writeMu, or hold mu exclusively.
func (s *store) refreshSpace() {
	s.logs.update()
	var tables int64
	for _, level := range s.db.Levels() {
		tables += level.Size
	}
	s.space.tables.Store(tables)
	s.space.measure()
}

// closeBytes estimates how many bytes Badger writes as it closes.
func (s *store) closeBytes() int64 { return s.space.unflushed.Load() + marginBytes/4 }

func (s *store) closeDB() error {
	s.compactionWaiters.Add(1)
	defer s.compactionWaiters.Add(-1)
	defer s.space.expectFile()()
	db := s.db
	s.db = nil
	return db.Close()
}
