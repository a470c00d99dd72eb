package jeus

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/diskfree"
	"github.com/oneq-go/queue/internal/wait"
)

// SQLite keeps no line for its write lock: whoever asks while it is free gets
// it, and a busy process asks again microseconds after it lets go. So a process
// that has written for a whole turn pauses for longer than the others sleep
// between tries.
const (
	lockPollInterval = time.Millisecond
	timeSlice        = 40 * time.Millisecond
	yieldPause       = 2 * lockPollInterval
	// longLockWait is when a writer logs why it is waiting.
	longLockWait = 5 * time.Second
)

// writerQueue lets one driver's writers at the write lock in order of arrival.
type writerQueue struct {
	// active holds the one writer that is out of the line, and guards the times and storing.
	active                  chan struct{}
	sliceStart, lastRelease time.Time
	// storesMessages says that the work which the front is running is a Send or Publish.
	storesMessages bool
	// pending offers the waiting writers to the one at the front.
	pending chan pendingWrite
}

func newWriterQueue() writerQueue {
	return writerQueue{active: make(chan struct{}, 1), pending: make(chan pendingWrite)}
}

// yieldIfDue is for the writer that has just come to the front.
func (w *writerQueue) yieldIfDue() {
	if w.lastRelease.Sub(w.sliceStart) >= timeSlice {
		time.Sleep(yieldPause - time.Since(w.lastRelease))
	}
	if time.Since(w.lastRelease) >= yieldPause {
		w.sliceStart = time.Now()
	}
}

func (w *writerQueue) release() {
	w.lastRelease = time.Now()
	<-w.active
}

// takeWriteLock makes the session's transaction SQLite's writer. That must come
// before its first read: after one, it fails if another has committed since.
func (s *session) takeWriteLock(ctx context.Context) error {
	if s.holdsWriteLock {
		return nil
	}
	if s.inCallerTx && s.sqlite.reserve.LowOnSpace(0) {
		// The caller's commit cannot be tried again, so it needs the space beforehand.
		s.sqlite.reserve.ReleaseFile(ctx, diskfree.ReserveFile.ReleaseIfFull)
	}
	start, waited, logged := time.Now(), false, false
	err := retryWhileLocked(ctx, func() error {
		_, err := s.exec(ctx, stmt(`UPDATE {meta} SET version = version WHERE FALSE`))
		waited = waited || err != nil
		if !logged && !s.inCallerTx && sqliteerr.Locked(err) && time.Since(start) > longLockWait {
			logged = true
			s.logger.WarnContext(ctx, "oneq: waiting for SQLite's write lock, which another connection's open transaction holds", "file", s.sqlite.path)
		}
		return err
	})
	s.holdsWriteLock = err == nil
	if s.inCallerTx {
		return sqliteerr.Explain(err)
	}
	if waited {
		s.writers.sliceStart = time.Now()
	}
	return err
}

// retryAndExplain is retryWhileLocked for a whole call, whose error the user sees.
func retryAndExplain(ctx context.Context, try func() error) error {
	return sqliteerr.Explain(retryWhileLocked(ctx, try))
}

// retryWhileLocked tries again for as long as SQLite says that another connection
// holds a lock. Unlike SQLite's busy_timeout it does not back off, which would
// favour the newest waiter, and it gives up only with the context.
func retryWhileLocked(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !sqliteerr.Locked(err) {
			return err
		}
		if err := wait.For(ctx, lockPollInterval/2+rand.N(lockPollInterval)); err != nil {
			return err
		}
	}
}
