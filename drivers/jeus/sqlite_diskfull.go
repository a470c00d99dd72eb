package jeus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/store/diskfree"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// roomy is more than all processes together write in one spaceInterval, with
	// the reserve on top. With that much free, a write runs no further statement.
	roomy         = 256 * mib
	spaceInterval = 100 * time.Millisecond
	// unspilled is the most that a commit adds to the WAL, given a URL's cache_size.
	// SQLite has written the rest of a larger transaction already.
	unspilled = 16 * mib
	// checkpointPatience is how long a write that lacks space waits for readers
	// to leave the WAL.
	checkpointPatience = 2 * time.Second
)

// spaceChecks holds what the last look at the disk found.
type spaceChecks struct {
	mu      sync.Mutex
	checked time.Time
	// spare is the disk's free space, less the most that a checkpoint can take.
	spare int64
	// reserveFileDue is when a Send next sees to the reserve file.
	reserveFileDue time.Time

	loggedFailure atomic.Bool
}

// lowOnSpace reports whether a write of n bytes has to measure the space exactly.
func (s *store) lowOnSpace(n int64) bool {
	c := &s.sqlite.space
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) >= spaceInterval {
		c.checked, c.spare = time.Now(), freeSpace(s.sqlite.path)-diskfree.FileSize(s.sqlite.path+"-wal")
	}
	// The bytes are written twice: to the WAL, and to the database's file.
	c.spare -= 2 * n
	return c.spare < roomy
}

// admitRows refuses rows of n bytes that the disk has no room for. The session
// holds the write lock, so no other process can take the same room.
func (s *session) admitRows(ctx context.Context, n int64, replacing bool) error {
	if s.lowOnSpace(n) || s.sqlite.pageLimited {
		space, err := s.measureSpace(ctx)
		if err == nil {
			err = space.admit(n, replacing)
		}
		if err != nil {
			return sqldb.NotStored(err)
		}
	}
	if !replacing {
		s.keepReserveFile(ctx, n)
	}
	return nil
}

// admitCommit refuses a transaction after which the checkpoint would not fit.
// Archive and Read add no rows, but they make rows longer. If admitted is set,
// admitRows has allowed for all that the transaction writes.
func (s *session) admitCommit(ctx context.Context, admitted bool) error {
	if !s.lowOnSpace(0) {
		return nil
	}
	space, err := s.measureSpace(ctx)
	if err != nil {
		return err
	}
	if short := space.shortOfCommit(); short > 0 {
		return space.lacks(short)
	}
	// Nothing tells how much the commit will add to the WAL. The reserve file keeps
	// it from taking the checkpoint's room.
	if !admitted && space.spare() < unspilled && space.reserveFile < space.pending() {
		s.growReserveFile(ctx, space.pending())
	}
	return nil
}

// keepReserveFile makes the reserve file before n bytes are sent, if it is missing
// and fits. A small database on a large disk gets none: draining it frees nothing.
func (s *session) keepReserveFile(ctx context.Context, n int64) {
	c := &s.sqlite.space
	c.mu.Lock()
	defer c.mu.Unlock()
	if n < mib && time.Now().Before(c.reserveFileDue) {
		return
	}
	c.reserveFileDue = time.Now().Add(spaceInterval)
	path := s.sqlite.path
	file := diskfree.ReserveFor(path)
	sp := sqliteSpace{reserveFile: file.Size()}
	if sp.reserveFile >= maxReserveFile {
		return
	}
	sp.free, sp.file, sp.wal = freeSpace(path), diskfree.FileSize(path), diskfree.FileSize(path+"-wal")
	want := sp.wantedReserveFile()
	switch {
	case sp.reserveFile >= want/2, sp.file+n < mib && sp.free > 4*roomy, sp.free-sp.wal-2*n < 2*want:
		return
	}
	s.growReserveFile(ctx, want)
}

// growReserveFile only logs a failure, since the write may well succeed without it.
func (s *session) growReserveFile(ctx context.Context, size int64) {
	if err := diskfree.ReserveFor(s.sqlite.path).Grow(size); err != nil && !s.sqlite.space.loggedFailure.Swap(true) {
		s.logger.WarnContext(ctx, "oneq: cannot set disk space aside, so the queues may not drain once the disk is full", "error", err)
	}
}

// releaseReserveFile gives the reserve file's space back, by Release or
// ReleaseIfFull, and reports whether there was any.
func (s *store) releaseReserveFile(ctx context.Context, release func(diskfree.ReserveFile) (bool, error)) bool {
	file := diskfree.ReserveFor(s.sqlite.path)
	released, err := release(file)
	if err != nil {
		s.logger.WarnContext(ctx, "oneq: the disk is full, and the reserve file cannot be removed", "error", err)
	} else if released {
		s.logger.WarnContext(ctx, "oneq: the disk is full, so the reserve file was removed to let the queues drain", "file", string(file))
	}
	return released
}

// withSpace runs a write of the driver's own, and if that lacks space, frees what
// it can and runs it again.
func (s *store) withSpace(ctx context.Context, c call, write func() error) error {
	// Other processes may take the space first.
	const tries = 6
	for try := 1; ; try++ {
		err := write()
		refusal, refused := errors.AsType[*spaceError](err)
		switch {
		case walIndexFull(err):
			// The outcome is unknown, so only the next call gains.
			s.releaseReserveFile(ctx, diskfree.ReserveFile.ReleaseIfFull)
			return err
		case !refused && !sqliteFull(err), refused && !refusal.checkpointHelps:
			return err
		}
		draining := !refused || refusal.mayUseReserve
		cause := errors.New("use fewer messages in one call, purge a queue, prune an archive, or free disk space")
		if s.sqlite.pageLimited {
			cause = fmt.Errorf("%w, or raise max_page_count", cause)
		}
		if try < tries {
			// SQLite's own failure needs room in the WAL, which then keeps its blocks
			// from other programs. A refusal needs room for the database's file.
			if cause = s.emptyWAL(ctx, refused); cause == nil {
				if try > 1 && draining && s.lowOnSpace(0) {
					s.releaseReserveFile(ctx, diskfree.ReserveFile.Release)
				}
				continue
			}
		} else if !draining {
			return err
		}
		if err = fmt.Errorf("%w: %w", err, cause); c.stores {
			return sqldb.NotStored(err)
		}
		return err
	}
}

// emptyWAL copies all of the WAL to the database's file, so that the next write
// starts it afresh. If truncate is set, the WAL's blocks go back to the disk.
func (s *store) emptyWAL(ctx context.Context, truncate bool) error {
	for start := time.Now(); ; {
		done, err := s.checkpoint(ctx, truncate)
		switch {
		case done:
			return nil
		case sqliteFull(err) && s.releaseReserveFile(ctx, diskfree.ReserveFile.Release):
		case sqliteFull(err) && time.Since(start) > spaceInterval:
			// Until then, another process may have been releasing the reserve file.
			return s.checkpointDoesNotFit(ctx)
		case err != nil && !sqliteFull(err):
			return fmt.Errorf("run a checkpoint: %w", err)
		case time.Since(start) > checkpointPatience:
			return errors.New("an open transaction keeps SQLite from reusing its -wal file: end that transaction, or free disk space")
		}
		if err := wait.For(ctx, lockPoll); err != nil {
			return err
		}
	}
}

// checkpoint takes its turn among the writers, since it needs the write lock.
func (s *store) checkpoint(ctx context.Context, truncate bool) (done bool, err error) {
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case s.writers.front <- struct{}{}:
	}
	defer s.writers.leave()
	query := `PRAGMA wal_checkpoint(RESTART)`
	if truncate {
		query = `PRAGMA wal_checkpoint(TRUNCATE)`
	}
	var (
		busy           bool
		frames, copied int64
	)
	err = s.look(ctx, nil, func(s *session) error {
		_, err := s.one(ctx, stmt(query), &busy, &frames, &copied)
		return err
	})
	return err == nil && !busy, err
}

func (s *store) checkpointDoesNotFit(ctx context.Context) error {
	return s.look(ctx, nil, func(s *session) error {
		space, err := s.measureSpace(ctx)
		if err != nil {
			return err
		}
		return fmt.Errorf("SQLite cannot copy its -wal file into %q: %s", space.path, space.freeAtLeast())
	})
}
