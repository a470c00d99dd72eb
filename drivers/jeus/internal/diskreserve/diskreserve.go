// Package diskreserve keeps enough disk space free for a SQLite database's queues
// to drain.
//
// Every write to SQLite needs disk space, even a Delete: the write goes to the WAL,
// and a checkpoint later copies it to the database file. If that file cannot grow
// to take the WAL's new pages, the WAL is never reused and all writes fail
// permanently. So new messages are refused while a reserve is still free, and no
// transaction commits unless the next checkpoint will fit.
//
// Other programs can fill the disk too. Part of the reserve is therefore held in a
// reserve file beside the database, which is deleted when the disk is full.
package diskreserve

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/internal/store/diskfree"
)

const (
	// ampleSpace exceeds the reserve plus what all processes can write in one
	// measureInterval. With that much free, a write skips the exact measurement.
	ampleSpace      = 256 * mib
	measureInterval = 100 * time.Millisecond
	// maxCommitGrowth is the most that COMMIT itself adds to the WAL, given the
	// cache_size that a URL sets. SQLite has already written the rest of a larger
	// transaction.
	maxCommitGrowth = 16 * mib
)

// Reserve manages the reserve of one database, and caches the last measurement
// of its disk. It is safe for concurrent use.
type Reserve struct {
	// Path is the database file.
	Path   string
	Logger *slog.Logger

	mu      sync.Mutex
	checked time.Time
	// spare is the disk's free space, less the most that a checkpoint can take.
	spare int64
	// reserveFileDue is when a Send next checks the reserve file.
	reserveFileDue time.Time

	loggedFailure atomic.Bool
}

// LowOnSpace reports whether a write of n bytes has to measure the space exactly.
func (r *Reserve) LowOnSpace(n int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checked) >= measureInterval {
		r.checked, r.spare = time.Now(), freeSpace(r.Path)-diskfree.FileSize(r.Path+"-wal")
	}
	// The bytes are written twice: to the WAL, and to the database's file.
	r.spare -= 2 * n
	return r.spare < ampleSpace
}

// EnsureFile creates or grows the reserve file before n bytes are sent, if the disk has
// room. A small database on a large disk gets no reserve file, because draining it
// would free almost nothing.
func (r *Reserve) EnsureFile(ctx context.Context, n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n < mib && time.Now().Before(r.reserveFileDue) {
		return
	}
	r.reserveFileDue = time.Now().Add(measureInterval)
	path := r.Path
	file := diskfree.ReserveFor(path)
	u := Usage{reserveFile: file.Size()}
	if u.reserveFile >= maxReserveFile {
		return
	}
	u.free, u.file, u.wal = freeSpace(path), diskfree.FileSize(path), diskfree.FileSize(path+"-wal")
	want := u.wantedReserveFile()
	switch {
	case u.reserveFile >= want/2, u.file+n < mib && u.free > 4*ampleSpace, u.free-u.wal-2*n < 2*want:
		return
	}
	r.growFile(ctx, want)
}

// growFile only logs a failure, since the write may well succeed without it.
func (r *Reserve) growFile(ctx context.Context, size int64) {
	if err := diskfree.ReserveFor(r.Path).Grow(size); err != nil && !r.loggedFailure.Swap(true) {
		r.Logger.WarnContext(ctx, "oneq: cannot set disk space aside, so the queues may not drain once the disk is full", "error", err)
	}
}

// ReleaseFile deletes the reserve file to free its space, and reports whether it freed
// any. release is the Release or ReleaseIfFull method of diskfree.ReserveFile.
func (r *Reserve) ReleaseFile(ctx context.Context, release func(diskfree.ReserveFile) (bool, error)) bool {
	file := diskfree.ReserveFor(r.Path)
	released, err := release(file)
	if err != nil {
		r.Logger.WarnContext(ctx, "oneq: the disk is full, and the reserve file cannot be removed", "error", err)
	} else if released {
		r.Logger.WarnContext(ctx, "oneq: the disk is full, so the reserve file was removed to let the queues drain", "file", string(file))
	}
	return released
}

// CheckCommit returns a *NoSpaceError if the checkpoint after the open transaction
// would not fit. rowsChecked says that [Usage.CheckRows] has already allowed for
// everything that the transaction writes.
func (r *Reserve) CheckCommit(ctx context.Context, space Usage, rowsChecked bool) error {
	if short := space.commitShortfall(); short > 0 {
		return space.diskFullError(short)
	}
	// SQLite does not report how much the commit will add to the WAL. Grow the reserve
	// file, so that the commit cannot use the space that the checkpoint needs.
	if !rowsChecked && space.spare() < maxCommitGrowth && space.reserveFile < space.checkpointGrowth() {
		r.growFile(ctx, space.checkpointGrowth())
	}
	return nil
}
