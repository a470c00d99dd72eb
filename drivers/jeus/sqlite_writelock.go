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
	lockPoll  = time.Millisecond
	turn      = 40 * time.Millisecond
	turnPause = 2 * lockPoll
	// longLockWait is when a writer logs why it is waiting.
	longLockWait = 5 * time.Second
)

// writerLine lets one driver's writers at the write lock in order of arrival.
type writerLine struct {
	// front holds the one writer that is out of the line, and guards the times and storing.
	front           chan struct{}
	turnBegan, left time.Time
	// storing says that the work which the front is running is a Send or Publish.
	storing bool
	// riders offers the waiting writers to the one at the front.
	riders chan rider
}

func newWriterLine() writerLine {
	return writerLine{front: make(chan struct{}, 1), riders: make(chan rider)}
}

// beginTurn is for the writer that has just come to the front.
func (w *writerLine) beginTurn() {
	if w.left.Sub(w.turnBegan) >= turn {
		time.Sleep(turnPause - time.Since(w.left))
	}
	if time.Since(w.left) >= turnPause {
		w.turnBegan = time.Now()
	}
}

func (w *writerLine) leave() {
	w.left = time.Now()
	<-w.front
}

// takeWriteLock makes the session's transaction SQLite's writer. That must come
// before its first read: after one, it fails if another has committed since.
func (s *session) takeWriteLock(ctx context.Context) error {
	if s.neverWaits {
		return nil
	}
	if s.callers && s.sqlite.reserve.LowOnSpace(0) {
		// The caller's commit cannot be tried again, so it needs the space beforehand.
		s.sqlite.reserve.ReleaseFile(ctx, diskfree.ReserveFile.ReleaseIfFull)
	}
	start, waited, logged := time.Now(), false, false
	err := retryWhileLocked(ctx, func() error {
		_, err := s.exec(ctx, stmt(`UPDATE {meta} SET version = version WHERE FALSE`))
		waited = waited || err != nil
		if !logged && !s.callers && sqliteerr.Locked(err) && time.Since(start) > longLockWait {
			logged = true
			s.logger.WarnContext(ctx, "oneq: waiting for SQLite's write lock, which another connection's open transaction holds", "file", s.sqlite.path)
		}
		return err
	})
	s.neverWaits = err == nil
	if s.callers {
		return sqliteerr.Explain(err)
	}
	if waited {
		s.writers.turnBegan = time.Now()
	}
	return err
}

// whileLocked is retryWhileLocked for a whole call, whose error the user sees.
func whileLocked(ctx context.Context, try func() error) error {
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
		if err := wait.For(ctx, lockPoll/2+rand.N(lockPoll)); err != nil {
			return err
		}
	}
}
