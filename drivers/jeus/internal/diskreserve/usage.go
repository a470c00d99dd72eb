package diskreserve

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/oneq-go/queue/internal/store/diskfree"
)

const (
	mib = 1 << 20
	// maxReserve lets the largest Read be deleted in one call. On a small disk the
	// reserve is a quarter of the space that the store could use.
	maxReserve = 64 * mib
	// maxReserveFile is twice what the WAL holds between automatic checkpoints.
	maxReserveFile = 8 * mib
)

// Usage is the space of a database and its disk at one moment, in bytes.
type Usage struct {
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

// Pages holds SQLite's page_size, page_count, freelist_count and max_page_count.
type Pages struct{ Size, Count, Free, Max int64 }

// Measure returns the current usage of the database at path.
func Measure(path string, pages Pages) Usage {
	sp := Usage{path: path, pageSize: pages.Size, size: pages.Count * pages.Size, freePages: pages.Free * pages.Size, limit: pages.Max * pages.Size}
	// Another process's checkpoint may be moving free space into the file. In this
	// order those bytes are missed, where the other would count them twice.
	sp.file, sp.wal, sp.reserveFile = diskfree.FileSize(path), diskfree.FileSize(path+"-wal"), diskfree.ReserveFor(path).Size()
	sp.free = freeSpace(path)
	return sp
}

// pending is how much the next checkpoint adds to the database's file.
func (sp Usage) pending() int64 { return max(0, sp.size-sp.file) }

// spare is the free space that is left after the next checkpoint.
func (sp Usage) spare() int64 { return sp.free - sp.pending() }

func (sp Usage) reserve() int64 {
	return min(maxReserve, (sp.free+sp.file+sp.wal+sp.reserveFile)/4)
}

func (sp Usage) wantedReserveFile() int64 { return min(maxReserveFile, sp.reserve()/4) }

// margin is room in the WAL for the calls that free pages, which no growth may take.
func (sp Usage) margin() int64 { return max(sp.reserve()/32, 32*sp.pageSize) }

// shortOfCommit is how many bytes the open transaction lacks to commit safely.
func (sp Usage) shortOfCommit() int64 {
	if sp.pending() == 0 {
		return 0
	}
	return sp.margin() - sp.spare()
}

// shortOfRows is how many bytes are lacking to add rows of n bytes. They are
// written to the WAL, and to new pages too unless there are enough free ones.
// It leaves a second margin, so that Reads go on after dead letters are refused.
func (sp Usage) shortOfRows(n int64) int64 {
	if n <= sp.freePages {
		return 0
	}
	return n + (n - sp.freePages) + 2*sp.margin() - sp.spare()
}

// shortOfReserve is how many bytes of the reserve new messages of n bytes would take.
func (sp Usage) shortOfReserve(n int64) int64 {
	return n + sp.reserve() - (sp.spare() + sp.reserveFile + sp.freePages)
}

// pageReserve is the reserve below max_page_count, which does not count the WAL.
func (sp Usage) pageReserve() int64 { return min(maxReserve, sp.limit/8) }

// shortOfPages is shortOfReserve for max_page_count.
func (sp Usage) shortOfPages(n int64) int64 {
	return n + sp.pageReserve() - (sp.limit - sp.size + sp.freePages)
}

const (
	freeMessages = "consume or purge messages, prune an archive"
	drainsStill  = "reading, settling and purging still work"
)

// CheckRows returns a *NoSpaceError unless there is room for n bytes of rows. Only
// those that replace other rows may use the reserve.
func (sp Usage) CheckRows(n int64, replacing bool) error {
	short := sp.shortOfRows(n)
	switch {
	case replacing && short > 0:
		return sp.lacks(short)
	case replacing && sp.shortOfPages(n) <= sp.pageReserve()*7/8:
		return nil
	case sp.shortOfPages(n) > 0:
		return &NoSpaceError{text: fmt.Sprintf("the database is nearly full, and the last %s of the %s that max_page_count allows are kept so that the queues can drain: %s, or raise max_page_count",
			inMiB(sp.pageReserve()), inMiB(sp.limit), freeMessages)}
	}
	if short = max(short, sp.shortOfReserve(n)); short > 0 {
		return &NoSpaceError{CheckpointHelps: short <= sp.wal, text: fmt.Sprintf(
			"the disk of %q is nearly full, and its last %s are kept so that the queues can drain: %s, or free disk space",
			sp.path, inMiB(sp.reserve()), freeMessages)}
	}
	return nil
}

func (sp Usage) lacks(short int64) error {
	return &NoSpaceError{CheckpointHelps: true, MayUseReserve: true, text: fmt.Sprintf(
		"the disk of %q is full, and this call needs %s more", sp.path, inMiB(short))}
}

// NoSpaceError is a write that the driver refused for lack of space.
type NoSpaceError struct {
	text string
	// CheckpointHelps says that the write might fit if the WAL were empty.
	CheckpointHelps bool
	// MayUseReserve says that the write is a part of draining.
	MayUseReserve bool
}

func (e *NoSpaceError) Error() string { return e.text }

// inMiB rounds up, so that what an error asks for is enough.
func inMiB(bytes int64) string { return fmt.Sprintf("%d MiB", (bytes+mib-1)/mib) }
