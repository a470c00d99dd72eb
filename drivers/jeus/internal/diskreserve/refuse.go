package diskreserve

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/oneq-go/queue/internal/store/diskfree"
)

const (
	mib = 1 << 20
	// maxReserve is enough space to delete the largest Read's messages in one call. On a
	// small disk the reserve is a quarter of the space that the store could use.
	maxReserve = 64 * mib
	// maxReserveFile is twice what the WAL holds between automatic checkpoints.
	maxReserveFile = 8 * mib
)

// Usage is the space of a database and its disk at one moment, in bytes.
type Usage struct {
	path string
	// free is the disk's free space, or unknownFree.
	free int64
	// file, wal and reserveFile are the sizes of the database file, the -wal file and
	// the reserve file.
	file, wal, reserveFile int64
	// size is the database's size, including pages that are only in the WAL or in the
	// open transaction. freePages is the unused part of size.
	size, freePages int64
	// limit is max_page_count, in bytes.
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
	u := Usage{path: path, pageSize: pages.Size, size: pages.Count * pages.Size, freePages: pages.Free * pages.Size, limit: pages.Max * pages.Size}
	// Measure the files before the free space. Another process's checkpoint may be
	// growing the database file, and in the other order those bytes would be counted
	// twice. In this order they are left out, which is safe.
	u.file, u.wal, u.reserveFile = diskfree.FileSize(path), diskfree.FileSize(path+"-wal"), diskfree.ReserveFor(path).Size()
	u.free = freeSpace(path)
	return u
}

// checkpointGrowth is how much the next checkpoint adds to the database's file.
func (u Usage) checkpointGrowth() int64 { return max(0, u.size-u.file) }

// spare is the free space that is left after the next checkpoint.
func (u Usage) spare() int64 { return u.free - u.checkpointGrowth() }

func (u Usage) reserve() int64 {
	return min(maxReserve, (u.free+u.file+u.wal+u.reserveFile)/4)
}

func (u Usage) wantedReserveFile() int64 { return min(maxReserveFile, u.reserve()/4) }

// margin is the space kept for the WAL writes of calls that free pages. The database
// may not grow into it.
func (u Usage) margin() int64 { return max(u.reserve()/32, 32*u.pageSize) }

// commitShortfall is how many bytes the open transaction lacks to commit safely.
func (u Usage) commitShortfall() int64 {
	if u.checkpointGrowth() == 0 {
		return 0
	}
	return u.margin() - u.spare()
}

// rowsShortfall is how many more bytes are needed to add n bytes of rows. The rows are
// written to the WAL, and also to new pages unless there are enough free pages. It
// keeps a second margin, so that Reads still work after moves to a dead-letter queue
// are refused.
func (u Usage) rowsShortfall(n int64) int64 {
	if n <= u.freePages {
		return 0
	}
	return n + (n - u.freePages) + 2*u.margin() - u.spare()
}

// reserveShortfall is how many bytes of the reserve new messages of n bytes would take.
func (u Usage) reserveShortfall(n int64) int64 {
	return n + u.reserve() - (u.spare() + u.reserveFile + u.freePages)
}

// pageReserve is the part of max_page_count that is kept free for draining. The WAL
// does not count towards that limit.
func (u Usage) pageReserve() int64 { return min(maxReserve, u.limit/8) }

// pageShortfall is like reserveShortfall, for the reserve below max_page_count.
func (u Usage) pageShortfall(n int64) int64 {
	return n + u.pageReserve() - (u.limit - u.size + u.freePages)
}

const (
	remedyFreeMessages = "consume or purge messages, prune an archive"
	drainingStillWorks = "reading, settling and purging still work"
)

// CheckRows returns a *NoSpaceError unless there is room for n bytes of rows. Only rows
// that are replacing other rows, as in a Move, may use the reserve.
func (u Usage) CheckRows(n int64, replacing bool) error {
	short := u.rowsShortfall(n)
	switch {
	case replacing && short > 0:
		return u.diskFullError(short)
	case replacing && u.pageShortfall(n) <= u.pageReserve()*7/8:
		return nil
	case u.pageShortfall(n) > 0:
		return &NoSpaceError{text: fmt.Sprintf("the database is nearly full, and the last %s of the %s that max_page_count allows are kept so that the queues can drain: %s, or raise max_page_count",
			inMiB(u.pageReserve()), inMiB(u.limit), remedyFreeMessages)}
	}
	if short = max(short, u.reserveShortfall(n)); short > 0 {
		return &NoSpaceError{CheckpointHelps: short <= u.wal, text: fmt.Sprintf(
			"the disk of %q is nearly full, and its last %s are kept so that the queues can drain: %s, or free disk space",
			u.path, inMiB(u.reserve()), remedyFreeMessages)}
	}
	return nil
}

func (u Usage) diskFullError(short int64) error {
	return &NoSpaceError{CheckpointHelps: true, MayUseReserve: true, text: fmt.Sprintf(
		"the disk of %q is full, and this call needs %s more", u.path, inMiB(short))}
}

// NoSpaceError says that the driver refused a write for lack of space.
type NoSpaceError struct {
	text string
	// CheckpointHelps says that the write might fit if the WAL were empty.
	CheckpointHelps bool
	// MayUseReserve says that the write helps to drain a queue, so the reserve file may
	// be deleted for it.
	MayUseReserve bool
}

func (e *NoSpaceError) Error() string { return e.text }

// inMiB formats a size in MiB. It rounds up, so that freeing the amount that an error
// names is enough.
func inMiB(bytes int64) string { return fmt.Sprintf("%d MiB", (bytes+mib-1)/mib) }
