package jeus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/diskreserve"
	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
	"github.com/oneq-go/queue/internal/store/diskfree"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// releaseWait is how long another process may take to delete the reserve file.
	releaseWait = 100 * time.Millisecond
	// checkpointTimeout is how long a write that lacks space waits for readers to stop
	// using the WAL.
	checkpointTimeout = 2 * time.Second
)

// checkSpaceForRows fails if the disk has no room for n bytes of new rows. Rows that
// are replacing others, as in a Move, may use the reserve. The session holds the write
// lock, so no other writer can take the same space.
func (s *session) checkSpaceForRows(ctx context.Context, n int64, replacing bool) error {
	if s.sqlite.reserve.LowOnSpace(n) || s.sqlite.pageLimited {
		space, err := s.measureSpace(ctx)
		if err == nil {
			err = space.CheckRows(n, replacing)
		}
		if err != nil {
			return sqldb.NotStored(err)
		}
	}
	if !replacing {
		s.sqlite.reserve.EnsureFile(ctx, n)
	}
	return nil
}

// checkSpaceForCommit fails if the checkpoint after this transaction would not fit the
// disk. Even Archive and Read need the check, because they make rows longer.
// rowsChecked says that checkSpaceForRows has allowed for everything that the
// transaction writes.
func (s *session) checkSpaceForCommit(ctx context.Context, rowsChecked bool) error {
	if !s.sqlite.reserve.LowOnSpace(0) {
		return nil
	}
	space, err := s.measureSpace(ctx)
	if err != nil {
		return err
	}
	return s.sqlite.reserve.CheckCommit(ctx, space, rowsChecked)
}

// retryOnFullDisk runs write, which must use a transaction that the driver owns. If
// write fails for lack of space, it frees what space it can and retries.
func (s *store) retryOnFullDisk(ctx context.Context, opts writeOptions, write func() error) error {
	// Several tries are needed, because other processes may take the freed space first.
	const tries = 6
	for try := 1; ; try++ {
		err := write()
		refusal, refused := errors.AsType[*diskreserve.NoSpaceError](err)
		switch {
		case sqliteerr.WALIndexFull(err):
			// The write may have committed, so it cannot be retried. Free space for the
			// next call.
			s.sqlite.reserve.ReleaseFile(ctx, diskfree.ReserveFile.ReleaseIfFull)
			return err
		case !refused && !sqliteerr.Full(err), refused && !refusal.CheckpointHelps:
			return err
		}
		draining := !refused || refusal.MayUseReserve
		cause := errors.New("use fewer messages in one call, purge a queue, prune an archive, or free disk space")
		if s.sqlite.pageLimited {
			cause = fmt.Errorf("%w, or raise max_page_count", cause)
		}
		if try < tries {
			// If SQLite itself failed, the write needs room in the WAL, so keep the WAL's
			// disk blocks where other programs cannot take them. If the driver refused the
			// write, the database file needs room, so truncate the WAL.
			if cause = s.emptyWAL(ctx, refused); cause == nil {
				if try > 1 && draining && s.sqlite.reserve.LowOnSpace(0) {
					s.sqlite.reserve.ReleaseFile(ctx, diskfree.ReserveFile.Release)
				}
				continue
			}
		} else if !draining {
			return err
		}
		if err = fmt.Errorf("%w: %w", err, cause); opts.storesMessages {
			return sqldb.NotStored(err)
		}
		return err
	}
}

// emptyWAL checkpoints the whole WAL into the database file, so that the next write
// reuses the WAL from its start. If truncate is set, it also frees the WAL's disk
// space.
func (s *store) emptyWAL(ctx context.Context, truncate bool) error {
	for start := time.Now(); ; {
		done, err := s.checkpoint(ctx, truncate)
		switch {
		case done:
			return nil
		case sqliteerr.Full(err) && s.sqlite.reserve.ReleaseFile(ctx, diskfree.ReserveFile.Release):
		case sqliteerr.Full(err) && time.Since(start) > releaseWait:
			// Give up only after releaseWait, because another process may be deleting the
			// reserve file.
			return s.checkpointSpaceError(ctx)
		case err != nil && !sqliteerr.Full(err):
			return fmt.Errorf("run a checkpoint: %w", err)
		case time.Since(start) > checkpointTimeout:
			return errors.New("an open transaction keeps SQLite from reusing its -wal file: end that transaction, or free disk space")
		}
		if err := wait.For(ctx, lockPollInterval); err != nil {
			return err
		}
	}
}

// checkpoint runs one checkpoint. It needs the write lock, so it waits in the writer
// queue.
func (s *store) checkpoint(ctx context.Context, truncate bool) (done bool, err error) {
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case s.writers.active <- struct{}{}:
	}
	defer s.writers.release()
	query := `PRAGMA wal_checkpoint(RESTART)`
	if truncate {
		query = `PRAGMA wal_checkpoint(TRUNCATE)`
	}
	var (
		busy           bool
		frames, copied int64
	)
	err = s.readOnly(ctx, nil, func(s *session) error {
		_, err := s.queryOne(ctx, stmt(query), &busy, &frames, &copied)
		return err
	})
	return err == nil && !busy, err
}

func (s *store) checkpointSpaceError(ctx context.Context) error {
	return s.readOnly(ctx, nil, func(s *session) error {
		space, err := s.measureSpace(ctx)
		if err != nil {
			return err
		}
		return space.CheckpointError()
	})
}

func (s *session) measureSpace(ctx context.Context) (diskreserve.Usage, error) {
	var pages diskreserve.Pages
	ctx = s.statementContext(ctx)
	err := errors.Join(
		pragma(ctx, s.conn, "page_size", &pages.Size),
		pragma(ctx, s.conn, "page_count", &pages.Count),
		pragma(ctx, s.conn, "freelist_count", &pages.Free),
		pragma(ctx, s.conn, "max_page_count", &pages.Max))
	return diskreserve.Measure(s.sqlite.path, pages), err
}
