package jeus

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/diskfree"
	"github.com/oneq-go/queue/internal/wait"
)

// SQLite's write lock is not fair: whoever asks while it is free gets it, and a busy
// process asks again microseconds after releasing it. To avoid starving other
// processes, a process that has written for a whole timeSlice sleeps for yieldPause,
// which is longer than their polling interval.
const (
	lockPollInterval = time.Millisecond
	timeSlice        = 40 * time.Millisecond
	yieldPause       = 2 * lockPollInterval
	// longLockWait is how long a writer waits for the lock before it logs a warning.
	longLockWait = 5 * time.Second
)

// writerQueue gives one driver's writers access to SQLite's write lock in order of
// arrival.
type writerQueue struct {
	// active is a semaphore that the active writer holds. It guards sliceStart,
	// lastRelease and storesMessages.
	active                  chan struct{}
	sliceStart, lastRelease time.Time
	// storesMessages says that the work now running is a Send or Publish.
	storesMessages bool
	// pending passes the work of waiting writers to the active writer.
	pending chan pendingWrite
}

func newWriterQueue() writerQueue {
	return writerQueue{active: make(chan struct{}, 1), pending: make(chan pendingWrite)}
}

// yieldIfDue sleeps if this process has used up its time slice, so that other processes
// can take the lock. A writer calls it on becoming active.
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

// takeWriteLock takes SQLite's write lock for the session's transaction. Call it before
// the transaction's first read. After a read, taking the lock fails if another
// connection has committed in between.
func (s *session) takeWriteLock(ctx context.Context) error {
	if s.holdsWriteLock {
		return nil
	}
	if s.inCallerTx && s.sqlite.reserve.LowOnSpace(0) {
		// The driver cannot retry the caller's commit, so it frees the space in advance.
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

// errWriteLockBusy says that writeUnlessBusy gave up, and changed nothing.
var errWriteLockBusy = errors.New("another transaction holds SQLite's write lock")

// writeUnlessBusy is like write, but waits for the write lock no longer than timeout.
// The timeout does not cover the work.
func (s *store) writeUnlessBusy(ctx context.Context, opts writeOptions, timeout time.Duration, work func(*session, destinations) error) error {
	waitCtx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	timer := time.AfterFunc(timeout, giveUp)
	defer timer.Stop()
	opts.onLocked = func() { timer.Stop() }
	err := s.write(waitCtx, opts, work)
	if ctx.Err() == nil && errors.Is(err, context.Canceled) {
		return errWriteLockBusy
	}
	return err
}

// retryAndExplain is retryWhileLocked with a remedy added to the error, for errors that
// reach the user.
func retryAndExplain(ctx context.Context, try func() error) error {
	return sqliteerr.Explain(retryWhileLocked(ctx, try))
}

// retryWhileLocked retries for as long as SQLite says that another connection holds a
// lock, or until ctx ends. Unlike SQLite's busy_timeout it does not back off, because
// that would favour the newest waiter.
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
