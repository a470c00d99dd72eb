package jeus

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/oneq-go/queue/internal/store/diskfree"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// Every write to SQLite needs disk space, a Delete too: it goes to the WAL, and a
// checkpoint later copies it to the database's file. If that file cannot grow to
// take the WAL's new pages, the WAL is never reused and all writes fail for good.
// So new messages are refused while a reserve is still free, and no transaction
// commits unless the checkpoint will have room.
const (
	mib = 1 << 20
	// maxReserve lets the largest Read be deleted in one call. On a small disk the
	// reserve is a quarter of the space that the store could use.
	maxReserve = 64 * mib
	// maxReserveFile is twice what the WAL holds between automatic checkpoints.
	maxReserveFile = 8 * mib
	// rowOverhead is a generous size for a row with its index entries, but no body.
	rowOverhead = 128
)

// sqliteSpace is the space of a database and its disk at one moment, in bytes.
type sqliteSpace struct {
	path string
	// free is the disk's free space, and is huge if it is unknown.
	free int64
	// file, wal and reserveFile are the sizes of the three files.
	file, wal, reserveFile int64
	// size is the database's size, with the pages that are only in the WAL or in
	// the open transaction. Of that, freePages is unused.
	size, freePages int64
	// limit is max_page_count.
	limit    int64
	pageSize int64
}

// unknownFree stands for the free space of a file system that does not report it.
const unknownFree = math.MaxInt64 / 4

func freeSpace(database string) int64 {
	space, err := diskfree.Of(filepath.Dir(database))
	if err != nil {
		return unknownFree
	}
	return space.Free
}

func (s *session) measureSpace(ctx context.Context) (sqliteSpace, error) {
	path := s.sqlite.path
	sp := sqliteSpace{path: path}
	ctx = s.during(ctx)
	err := errors.Join(
		pragma(ctx, s.conn, "page_size", &sp.pageSize),
		pragma(ctx, s.conn, "page_count", &sp.size),
		pragma(ctx, s.conn, "freelist_count", &sp.freePages),
		pragma(ctx, s.conn, "max_page_count", &sp.limit))
	sp.size, sp.freePages, sp.limit = sp.size*sp.pageSize, sp.freePages*sp.pageSize, sp.limit*sp.pageSize
	// Another process's checkpoint may be moving free space into the file. In this
	// order those bytes are missed, where the other would count them twice.
	sp.file, sp.wal, sp.reserveFile = diskfree.FileSize(path), diskfree.FileSize(path+"-wal"), diskfree.ReserveFor(path).Size()
	sp.free = freeSpace(path)
	return sp, err
}

// pending is how much the next checkpoint adds to the database's file.
func (sp sqliteSpace) pending() int64 { return max(0, sp.size-sp.file) }

// spare is the free space that is left after the next checkpoint.
func (sp sqliteSpace) spare() int64 { return sp.free - sp.pending() }

func (sp sqliteSpace) reserve() int64 {
	return min(maxReserve, (sp.free+sp.file+sp.wal+sp.reserveFile)/4)
}

func (sp sqliteSpace) wantedReserveFile() int64 { return min(maxReserveFile, sp.reserve()/4) }

// margin is room in the WAL for the calls that free pages, which no growth may take.
func (sp sqliteSpace) margin() int64 { return max(sp.reserve()/32, 32*sp.pageSize) }

// shortOfCommit is how many bytes the open transaction lacks to commit safely.
func (sp sqliteSpace) shortOfCommit() int64 {
	if sp.pending() == 0 {
		return 0
	}
	return sp.margin() - sp.spare()
}

// shortOfRows is how many bytes are lacking to add rows of n bytes. They are
// written to the WAL, and to new pages too unless there are enough free ones.
// It leaves a second margin, so that Reads go on after dead letters are refused.
func (sp sqliteSpace) shortOfRows(n int64) int64 {
	if n <= sp.freePages {
		return 0
	}
	return n + (n - sp.freePages) + 2*sp.margin() - sp.spare()
}

// shortOfReserve is how many bytes of the reserve new messages of n bytes would take.
func (sp sqliteSpace) shortOfReserve(n int64) int64 {
	return n + sp.reserve() - (sp.spare() + sp.reserveFile + sp.freePages)
}

// pageReserve is the reserve below max_page_count, which does not count the WAL.
func (sp sqliteSpace) pageReserve() int64 { return min(maxReserve, sp.limit/8) }

// shortOfPages is shortOfReserve for max_page_count.
func (sp sqliteSpace) shortOfPages(n int64) int64 {
	return n + sp.pageReserve() - (sp.limit - sp.size + sp.freePages)
}

const (
	freeMessages = "consume or purge messages, prune an archive"
	drainsStill  = "reading, settling and purging still work"
)

// admit returns a *spaceError unless there is room for n bytes of rows. Only
// those that replace other rows may use the reserve.
func (sp sqliteSpace) admit(n int64, replacing bool) error {
	short := sp.shortOfRows(n)
	switch {
	case replacing && short > 0:
		return sp.lacks(short)
	case replacing && sp.shortOfPages(n) <= sp.pageReserve()*7/8:
		return nil
	case sp.shortOfPages(n) > 0:
		return &spaceError{text: fmt.Sprintf("the database is nearly full, and the last %s of the %s that max_page_count allows are kept so that the queues can drain: %s, or raise max_page_count",
			inMiB(sp.pageReserve()), inMiB(sp.limit), freeMessages)}
	}
	if short = max(short, sp.shortOfReserve(n)); short > 0 {
		return &spaceError{checkpointHelps: short <= sp.wal, text: fmt.Sprintf(
			"the disk of %q is nearly full, and its last %s are kept so that the queues can drain: %s, or free disk space",
			sp.path, inMiB(sp.reserve()), freeMessages)}
	}
	return nil
}

func (sp sqliteSpace) lacks(short int64) error {
	return &spaceError{checkpointHelps: true, mayUseReserve: true, text: fmt.Sprintf(
		"the disk of %q is full, and this call needs %s more", sp.path, inMiB(short))}
}

// spaceError is a write that the driver refused for lack of space.
type spaceError struct {
	text string
	// checkpointHelps says that the write might fit if the WAL were empty.
	checkpointHelps bool
	// mayUseReserve says that the write is a part of draining.
	mayUseReserve bool
}

func (e *spaceError) Error() string { return e.text }

// freeAtLeast is the remedy when the checkpoint does not fit.
func (sp sqliteSpace) freeAtLeast() string {
	return fmt.Sprintf("free at least %s on that disk, or stop every client and move the file with its -wal file to a larger one", inMiB(mib-min(0, sp.spare())))
}

func (sp sqliteSpace) findings() (found []doctor.Finding) {
	add := func(severity doctor.Severity, detail, remedy string) {
		found = append(found, doctor.Finding{Severity: severity, Area: doctor.Disk, Detail: detail, Remedy: remedy})
	}
	// A Send empties the WAL before it gives up.
	emptied := sp
	emptied.free, emptied.wal = sp.free+sp.wal, 0
	switch {
	case sp.spare()+sp.reserveFile < 0:
		add(doctor.Problem, fmt.Sprintf("the disk of %q is too full for SQLite's checkpoint, so nothing can be written", sp.path), sp.freeAtLeast())
	case sp.shortOfPages(mib/16) > 0:
		add(doctor.Problem, fmt.Sprintf("the database is close to its max_page_count of %s, so new messages are refused; %s", inMiB(sp.limit), drainsStill),
			freeMessages+", or raise max_page_count")
	case emptied.admit(mib, false) != nil && emptied.shortOfPages(mib) <= 0:
		add(doctor.Problem, fmt.Sprintf("the disk of %q is nearly full, so new messages are refused; %s", sp.path, drainsStill), freeMessages+", or free disk space")
	case sp.shortOfReserve(sp.reserve()) > 0:
		add(doctor.Warning, fmt.Sprintf("the disk of %q has room for only %s more of messages", sp.path, inMiB(-emptied.shortOfReserve(0))), freeMessages+", or free disk space")
	}
	// One batch can leave a WAL of a little over 64 MiB.
	if sp.wal > 2*maxReserve {
		add(doctor.Warning, fmt.Sprintf("the -wal file has grown to %s", inMiB(sp.wal)), "end any long transaction on the database, and run PRAGMA wal_checkpoint(TRUNCATE)")
	}
	if sp.free == unknownFree {
		add(doctor.Warning, "the file system does not report its free space, so no reserve is kept for draining", "keep the database on a local disk")
	}
	return doctor.OrOK(found, doctor.Disk, fmt.Sprintf("the disk has %s free, and the database has %s of free pages", inMiB(sp.free), inMiB(sp.freePages)))
}

// inMiB rounds up, so that what an error asks for is enough.
func inMiB(bytes int64) string { return fmt.Sprintf("%d MiB", (bytes+mib-1)/mib) }
